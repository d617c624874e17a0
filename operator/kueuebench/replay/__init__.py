"""Replays a trace on the sandbox's Kueue in virtual time, and compares set-ups by what their jobs waited."""
