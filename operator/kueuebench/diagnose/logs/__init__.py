"""Finds, streams and parses the logs of a cluster."""
