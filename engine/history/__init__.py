"""Measurements over time: series, their index, change points and accepted levels."""
