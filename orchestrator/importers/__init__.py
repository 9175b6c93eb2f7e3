"""Other programs' logs, turned into records. A format is one module here and one entry of `formats.FORMATS`."""
