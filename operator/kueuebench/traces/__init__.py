"""Other people's records of jobs, read into one form for `kueuebench replay`."""
