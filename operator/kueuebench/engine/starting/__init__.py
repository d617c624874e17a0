"""From the creation of a run until it may measure: its preflight, its turn and its baseline."""
