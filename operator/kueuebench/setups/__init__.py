"""Set-ups: a user's own queues, Kueue Configuration and nodes, as files. Read for the sandbox, written by `export`."""
