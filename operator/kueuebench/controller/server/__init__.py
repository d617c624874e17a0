"""The operator's HTTP port: probes, metrics, downloads and preflight."""
