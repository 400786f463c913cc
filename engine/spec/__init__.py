"""YAML to a checked workflow, with positions; expressions; shell quoting."""
