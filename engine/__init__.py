"""flow: a workflow engine for builds, benchmarks and traces. No import of this package is public."""

__version__ = "0.1.0"
