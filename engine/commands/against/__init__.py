"""Two builds of one benchmark side by side, and bisection."""
