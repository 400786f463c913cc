"""Puts the parts together to run a workflow, once or many times."""
