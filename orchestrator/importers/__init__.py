"""Other programs' logs, as records."""
