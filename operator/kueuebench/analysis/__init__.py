"""From a run's tables to its results, checks, verdict and comparisons. No I/O."""
