"""One file for each scenario type, found by itself. api/scenario_type.py says what a type is."""
