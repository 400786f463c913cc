"""How results are shown in a terminal, and in a CI job's log."""
