"""The operator's process: kopf's daemons, the status writer, schedules, and its server."""
