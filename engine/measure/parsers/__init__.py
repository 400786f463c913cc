"""From a benchmark's output to named values, each with a unit and a direction."""
