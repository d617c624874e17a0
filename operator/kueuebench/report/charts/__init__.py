"""The charts. Only this package imports matplotlib."""
