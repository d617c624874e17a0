"""Random set-ups under random load, on real Kueue."""
