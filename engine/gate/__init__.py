"""Judges a run against its history: the rule, baselines, verdicts and their causes."""
