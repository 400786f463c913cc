"""Runs a benchmark once under a tracer."""

import os
import shlex
import shutil
from collections.abc import Callable, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

from engine.actions.measure.commands import small_shell
from engine.actions.measure.runs import Runs
from engine.errors import FlowError
from engine.execute.processes import describe_status
from engine.files import remove_tree
from engine.measure import units
from engine.measure.records import Benchmark
from engine.plan.deferred import words
from engine.plan.settings import flag
from engine.results.records import Capture
from engine.spec.scalars import as_text
from engine.trace import capture as captures
from engine.trace.formats import patterns_from

# perf stat and unitrace can exit 0 after the program has died, so a shell notes what became of it.
_NOTE_STATUS = 'flow_file=$1; shift; "$@"; set -- $?; echo $1 >>"$flow_file"; exit $1'
_RESTORE_PATH = "PATH=$1; shift; "


def trace(
    runs: Runs,
    benchmark: Benchmark,
    tracer: str,
    environment: Mapping[str, str],
    render: Callable[[dict[str, str]], Mapping[str, Any]],
    *,
    same_work: bool,
) -> None:
    """`environment` is what the tracer's step adds, and `render` gives its block for a `capture`.

    `same_work` is false if `traced` changed the command.
    The capture is listed whatever becomes of it, so that retention can remove its files.
    """
    space = runs.space
    results, run = space.context.results, space.context.run
    scratch = Path(space.folders.root, "capture")
    remove_tree(scratch)
    scratch.mkdir()
    capture = Capture(space.step.id, benchmark.name, tracer, {})
    patterns: dict[str, str] = {}
    with captures.reserve(results, run, capture) as prefix:
        try:
            places = {
                "prefix": prefix,
                "folder": prefix.parent,
                "scratch": scratch,
                "stdout": runs.stdout,
                "stderr": runs.stderr,
            }
            block = render(
                {key: str(place) for key, place in places.items()}
                | {"name": prefix.name, "benchmark": benchmark.name}
            )
            patterns = patterns_from(block.get("files"))
            with runs.fresh():
                wall = _run(runs, block, environment)
                capture.overhead = (
                    _wall_overhead(wall, benchmark) if same_work else _parsed_overhead(runs, benchmark)
                )
                runs.afterwards("finish", block.get("finish"), environment)
        finally:
            if space.context.secrets:
                captures.mask(prefix, space.context.secrets)
            capture.files = captures.gather(results, prefix, patterns)
            if capture.files:
                space.captures.append(capture)
    warnings = captures.digest(results.stopped_by(space.check_stopped), run.id, capture, prefix, patterns)
    space.warnings += [f"{tracer}: {warning}" for warning in warnings]


def _run(runs: Runs, block: Mapping[str, Any], environment: Mapping[str, str]) -> float:
    """Returns the wall time."""
    variables = {
        name: as_text(value) for name, value in (block.get("env") or {}).items() if value is not None
    }
    # The tracer's own programs must not stand in for those that the benchmark was measured with.
    path = variables.get("PATH", runs.space.environment["PATH"])
    variables = {**environment, **variables}
    wrapper = _wrapper(block.get("wrap"), variables.get("PATH", path))
    if not wrapper or flag(block.get("direct") or False):
        usage = runs.time([*wrapper, *runs.arguments()], variables | {"PATH": path})
        runs.check(usage.status)
        return usage.wall
    noted = Path(runs.space.folders.root, "status")
    remove_tree(noted)
    shell = small_shell(runs.space.environment | variables)
    script = (
        [_NOTE_STATUS, "sh"]
        if variables.get("PATH", path) == path
        else [_RESTORE_PATH + _NOTE_STATUS, "sh", path]
    )
    usage = runs.time([*wrapper, shell, "-c", *script, str(noted), *runs.arguments()], variables)
    statuses = [int(word) for word in noted.read_text().split()] if noted.exists() else []
    name = os.path.basename(wrapper[0])
    if not statuses:
        raise FlowError(f"the program never ran to its end under {name} ({describe_status(usage.status)})")
    if usage.status and not any(statuses):
        raise FlowError(f"{name} failed: {describe_status(usage.status)}")
    runs.check(max(statuses))
    return usage.wall


def _wrapper(written: Any, path: str) -> list[str]:
    try:
        wrapper = shlex.split(written) if isinstance(written, str) else list(filter(None, words(written)))
    except ValueError as error:
        raise FlowError(f"the tracer's `wrap` is not a list of words: {error}") from None
    if wrapper and "/" not in wrapper[0]:
        if not (found := shutil.which(wrapper[0], path=path)):
            hint = "name it under the tracer's `tools`, or `activate` a step that brings it"
            raise FlowError(f"{wrapper[0]} is not on the tracer's PATH", hint)
        wrapper[0] = found
    return wrapper


def _wall_overhead(wall: float, benchmark: Benchmark) -> float | None:
    untraced = [
        found.median for found in benchmark.measurements if found.metric == "wall" and not found.parsed
    ]
    return round(wall / untraced[0], 4) if untraced else None


def _parsed_overhead(runs: Runs, benchmark: Benchmark) -> float | None:
    """With less work to do, only a latency or a rate can still be compared."""
    untraced = next((found for found in benchmark.measurements if found.parsed), None)
    with suppress(FlowError):
        for value in runs.parse() if untraced else ():
            if untraced and value.name == untraced.metric:
                traced = units.convert(value.value, value.unit, untraced.unit)
                if traced and untraced.median:
                    return round((traced / untraced.median) ** (1 if untraced.better == "lower" else -1), 4)
    return None
