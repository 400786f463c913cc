"""The cache: digests, manifests, entries and locks."""
