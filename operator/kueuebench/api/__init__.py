"""The public types: both kinds, the operator's settings, and the rows and documents that a run stores."""
