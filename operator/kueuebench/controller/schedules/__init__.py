"""Starts runs by the clock, and keeps their history."""
