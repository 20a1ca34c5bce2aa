"""Jobs that join inputs and methods."""
