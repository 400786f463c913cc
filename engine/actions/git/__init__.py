"""The `git` action and its mirrors."""
