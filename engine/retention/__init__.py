"""What to keep: pure policies, and their application to the results and the cache."""
