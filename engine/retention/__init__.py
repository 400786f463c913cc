"""What to keep. The `*policy` modules judge with no disk or clock, and the others look and remove."""
