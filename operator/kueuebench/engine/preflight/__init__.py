"""Checks a run against the limits and the cluster, and plans it. Nothing here changes anything."""
