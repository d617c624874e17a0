"""From a run's tables to its results, checks, verdict and comparisons. No I/O, so all can be recomputed with no cluster."""
