"""The controller's side of a run that measures: its state, its steps, its status and its final files."""
