"""A cluster in memory and in virtual time, for the real client to run on. Start at `cluster.py`."""
