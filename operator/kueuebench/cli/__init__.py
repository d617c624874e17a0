"""The command line: one file per command. Heavy libraries are imported inside the command that needs them."""
