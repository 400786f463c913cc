"""Runs a function of flow in a process of its own, which a time-out or Ctrl-C can end at any moment."""

import importlib
import os
import pickle
import sys
from pathlib import Path
from typing import TYPE_CHECKING, Any

from engine.errors import FlowError, as_flow_error
from engine.execute.context import flow_command

if TYPE_CHECKING:
    from engine.execute.workspace import Workspace


def delegate(space: "Workspace", function: str, *arguments: object) -> Any:
    """`function` is `module:name`, so that only that process imports it. What it prints is the step's log."""
    exchange = Path(space.folders.tmp, "delegated")
    exchange.write_bytes(pickle.dumps(arguments))
    space.call(
        [*flow_command(__name__), function, str(exchange)], env=dict(os.environ), cwd=space.folders.tmp
    )
    answer = pickle.loads(exchange.read_bytes())
    if isinstance(answer, FlowError):
        raise answer
    return answer


def _serve(function: str, exchange: Path) -> None:
    module, _, name = function.partition(":")
    try:
        answer = getattr(importlib.import_module(module), name)(*pickle.loads(exchange.read_bytes()))
    except (FlowError, OSError) as error:
        answer = as_flow_error(error)
    exchange.write_bytes(pickle.dumps(answer))


if __name__ == "__main__":
    _serve(sys.argv[1], Path(sys.argv[2]))
    sys.stdout.flush()
    # A library's own threads can crash an interpreter that is shutting down.
    os._exit(0)
