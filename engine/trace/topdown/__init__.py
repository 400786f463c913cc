"""Top-down analysis: metric tables evaluated over recorded counts."""

from engine.trace.topdown.nodes import Node, tree

__all__ = ["Node", "tree"]
