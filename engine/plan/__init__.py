"""A workflow and its params to a graph of steps: templates, matrices, conditions and targets."""
