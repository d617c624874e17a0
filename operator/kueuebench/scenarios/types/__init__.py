"""One file for each scenario type. Its `steps(context)` gives the steps of one repeat."""
