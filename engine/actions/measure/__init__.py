"""The `measure` action: a benchmark's runs, timed and traced."""
