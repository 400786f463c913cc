"""An object store that machines share, and the form that files take in it."""
