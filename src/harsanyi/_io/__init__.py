"""Stored results and runs: the file format, and the migration of older ones."""
