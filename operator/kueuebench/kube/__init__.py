"""The one gateway to the Kubernetes API. It works in dicts, and owns retries, watches and Kueue's versions."""
