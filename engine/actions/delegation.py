"""Runs a function of flow in a process of its own, which a time-out or Ctrl-C can end at any moment."""

import importlib
import json
import os
import sys
from pathlib import Path
from typing import TYPE_CHECKING, Any

from engine.errors import FlowError, describe

if TYPE_CHECKING:
    from engine.execute.workspace import Workspace


def delegate(space: "Workspace", function: str, **arguments: Any) -> Any:
    """`function` is `module:name`. Its arguments and its result are JSON, and what it prints is the log."""
    from engine.execute.context import flow_command

    exchange = Path(space.folders.tmp, "delegated.json")
    exchange.write_text(json.dumps(arguments))
    space.call(
        [*flow_command(__name__), function, str(exchange)], env=dict(os.environ), cwd=space.folders.tmp
    )
    answer = json.loads(exchange.read_text())
    if "problem" in answer:
        raise FlowError(answer["problem"], answer["hint"])
    return answer["result"]


def _serve(function: str, exchange: Path) -> None:
    module, _, name = function.partition(":")
    try:
        answer = {
            "result": getattr(importlib.import_module(module), name)(**json.loads(exchange.read_text()))
        }
    except FlowError as error:
        answer = {"problem": error.problem, "hint": error.hint}
    except OSError as error:
        answer = {"problem": describe(error), "hint": ""}
    exchange.write_text(json.dumps(answer))


if __name__ == "__main__":
    _serve(sys.argv[1], Path(sys.argv[2]))
    sys.stdout.flush()
    # A library's own threads can crash an interpreter that is shutting down.
    os._exit(0)
