"""Other machines: Slurm's nodes, and a store that hosts share."""
