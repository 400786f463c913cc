"""Turns the recipe that a run has stored into a folder that repeats its benchmarks."""
