"""The `packages` action and its use of conda-forge."""
