"""Top-down analysis: metric tables evaluated over recorded counts."""
