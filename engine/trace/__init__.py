"""Traces: capture, readers, summaries, differences and top-down metrics."""
