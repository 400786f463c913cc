"""The `run` action: a script, or a list of arguments."""

from typing import TYPE_CHECKING

from engine.errors import StepFailure
from engine.execute.action import Action

if TYPE_CHECKING:
    from engine.execute.workspace import Workspace


class Run(Action):
    def perform(self, space: "Workspace") -> None:
        if (command := space.fields()) is None:
            raise StepFailure("the command is not set", "skip the step with `if`, or give the param a value")
        space.call(command)


ACTION = Run()
