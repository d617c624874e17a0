"""From object changes to events, and from metrics text to samples. No I/O."""
