"""Turns an archive or an address into a folder."""
