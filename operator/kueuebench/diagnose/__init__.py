"""Explains a failure from its files: a Prow job, a `kind export logs` tree, or one of our own runs."""
