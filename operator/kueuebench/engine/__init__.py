"""One run, from preflight to its final files. `assembly` puts the parts together, as docs/architecture.md tells."""
