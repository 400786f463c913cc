"""One module or package per action. Each has an `ACTION`, and is imported when a workflow first uses it."""

import importlib
from functools import cache

from engine.execute.action import Action
from engine.plan.dialect import Block, Dialect

DIALECT = Dialect(
    actions={
        "run": Block(scripts=()),
        "git": Block(),
        "download": Block(),
        "packages": Block(),
        "measure": Block(scripts=("run", "setup", "check", "each"), names=("traced", "item")),
        "gate": Block(),
        "report": Block(),
    },
    others={"tracer": Block(scripts=("check", "wrap", "finish"), names=("capture", "options", "checked"))},
)


@cache
def action_named(name: str) -> Action:
    """A step with no action, and so no name, only passes something on."""
    if not name:
        return Action()
    module = importlib.import_module(f"engine.actions.{name}")
    if hasattr(module, "__path__"):
        module = importlib.import_module(f"{module.__name__}.action")
    action: Action = module.ACTION
    return action
