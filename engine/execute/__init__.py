"""Runs a graph: the scheduler, workspaces and processes."""
