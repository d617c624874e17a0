"""kopf's side of a BenchmarkRun: its daemon, the writing of its status, and the expiry of its files."""
