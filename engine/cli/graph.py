"""`flow graph`."""

from collections.abc import Iterator
from typing import Any

import click
from msgspec.structs import replace

from engine.cli.options import json_option, make_request, planning_options
from engine.cli.terminal.output import one_line, print_json
from engine.plan.step import Step
from engine.quantities import counted
from engine.session.planning import plan_workflow


@click.command("graph")
@planning_options
@click.option(
    "--format",
    "style",
    type=click.Choice(["text", "dot", "mermaid"], case_sensitive=False),
    default="text",
    help="DOT is for Graphviz, and Mermaid for Markdown.  [default: text]",
)
@click.option("--all", "show_all", is_flag=True, help="Draw skipped steps too.")
@json_option
def command(style: str, show_all: bool, as_json: bool, **options: Any) -> None:
    """Draw the steps that a run would take.

    An arrow leads from a step to one that needs it. A dashed one only orders them, as before a gate.
    """
    plan = plan_workflow(make_request(**options), read_only=True)
    if as_json:
        steps = [
            {"id": s.id, "action": s.action, "needs": s.needs, "after": s.after, "skipped": s.skipped or None}
            for s in plan.steps
        ]
        print_json({"workflow": plan.run.workflow, "steps": steps})
        return
    draw = {"text": _text, "dot": _dot, "mermaid": _mermaid}[style]
    drawn = {step.id: step for step in plan.steps if show_all or not step.skipped}
    for line in draw([_simplified(step, drawn) for step in drawn.values()]):
        print(line)
    if style == "text" and (hidden := len(plan.steps) - len(drawn)):
        print(f"\n--all also shows {counted(hidden, 'skipped step')}")


def _simplified(step: Step, drawn: dict[str, Step]) -> Step:
    """A report comes after every step, which the arrows between those mostly say already."""
    needs, after = ([i for i in ids if i in drawn] for ids in (step.needs, step.after))
    implied = {i for earlier in (*needs, *after) for i in drawn[earlier].waits_for} if after else set()
    return replace(step, needs=needs, after=tuple(i for i in after if i not in implied and i not in needs))


def _text(steps: list[Step]) -> Iterator[str]:
    """In stages, where a tree would repeat all that steps share, and indent a long chain off the screen."""
    stage_of: dict[str, int] = {}
    for step in steps:
        stage_of[step.id] = 1 + max((stage_of[needed] for needed in step.waits_for), default=0)
    digits = len(str(max(stage_of.values(), default=0)))
    width = min(40, max((len(step.id) for step in steps), default=0))
    previous = 0
    for step in sorted(steps, key=lambda step: stage_of[step.id]):
        stage = stage_of[step.id]
        notes = [
            f"← {', '.join(step.needs)}" if step.needs else "",
            f"(after {', '.join(step.after)})" if step.after else "",
            f"(skipped: {step.skipped})" if step.skipped else "",
        ]
        number = "" if stage == previous else stage
        yield f"{number:>{digits}}  {one_line(step.id):{width}}  {one_line(' '.join(notes))}".rstrip()
        previous = stage


def _edges(steps: list[Step]) -> Iterator[tuple[str, str, bool]]:
    """From, to, and whether it only orders them."""
    for step in steps:
        yield from ((needed, step.id, False) for needed in step.needs)
        yield from ((earlier, step.id, True) for earlier in step.after)


def _dot(steps: list[Step]) -> Iterator[str]:
    def quoted(text: str) -> str:
        escapes = {"\\": "\\\\", '"': '\\"', "\n": "\\n", "&": "&amp;"}
        return f'"{text.translate(str.maketrans(escapes))}"'

    yield 'digraph {\n  rankdir=LR\n  node [shape=box, style=rounded, fontname="sans-serif"]'
    for step in steps:
        yield f"  {quoted(step.id)}" + " [color=gray, fontcolor=gray]" * bool(step.skipped)
    for start, end, only_orders in _edges(steps):
        yield f"  {quoted(start)} -> {quoted(end)}" + " [style=dashed]" * only_orders
    yield "}"


def _mermaid(steps: list[Step]) -> Iterator[str]:
    # An id such as `end` or `a[x=1]` would be syntax, and a label may hold HTML and Markdown.
    nodes = {step.id: f"s{number}" for number, step in enumerate(steps)}
    yield "flowchart LR"
    for step in steps:
        label = "".join(c if c.isalnum() or c in " /[]=,.-_" else f"#{ord(c)};" for c in step.id)
        yield f'  {nodes[step.id]}["{label}"]' + ":::skipped" * bool(step.skipped)
    for start, end, only_orders in _edges(steps):
        yield f"  {nodes[start]} {'-.->' if only_orders else '-->'} {nodes[end]}"
    if any(step.skipped for step in steps):
        yield "  classDef skipped opacity:0.5"
