"""The results folder: run records, logs and published files."""
