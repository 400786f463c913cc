"""The main path: from a request to a plan, and one run of it."""
