"""All that deletes. It runs in the controller, and goes by what the apiserver lists, not by what a run remembers."""
