"""Runs jobs on a Slurm cluster, with the cache and the results on a shared file system."""
