"""The `download` action and its transfers."""
