"""Measurements over time: series, the gate's rule, change points, import and export."""
