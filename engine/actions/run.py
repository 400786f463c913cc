"""The `run` action: a script, or a list of arguments."""

from typing import TYPE_CHECKING

from engine.execute.action import Action

if TYPE_CHECKING:
    from engine.execute.workspace import Workspace


class Run(Action):
    def perform(self, space: "Workspace") -> None:
        space.call(space.fields() or "")


ACTION = Run()
