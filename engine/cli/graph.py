"""`flow graph`: draws the steps as text, for Graphviz, or for Mermaid."""

from collections.abc import Iterator
from typing import Any

import click
from msgspec.structs import replace

from engine.cli.options import json_option, make_request, planning_options
from engine.cli.terminal.output import one_line, print_json
from engine.plan.graph import direct_waits, layers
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
    drawn = [step for step in plan.steps if show_all or not step.skipped]
    draw = {"text": _text, "dot": _dot, "mermaid": _mermaid}[style]
    for line in draw(_with_drawn_edges(drawn)):
        print(line)
    if style == "text" and (hidden := len(plan.steps) - len(drawn)):
        print(f"\n--all also shows {counted(hidden, 'skipped step')}")


def _with_drawn_edges(steps: list[Step]) -> list[Step]:
    """Every need is drawn. A report comes after every step, which the other arrows mostly say already."""
    drawn = {step.id for step in steps}
    waits = {step.id: [i for i in step.waits_for if i in drawn] for step in steps}
    direct = direct_waits(waits, [step.id for step in steps if step.after])
    return [
        replace(
            step,
            needs=[i for i in step.needs if i in drawn],
            after=tuple(i for i in step.after if i in direct[step.id] and i not in step.needs),
        )
        for step in steps
    ]


def _text(steps: list[Step]) -> Iterator[str]:
    """Uses stages, since a tree would repeat what steps share, and indent a long chain off the screen."""
    stage_of = {i: layer + 1 for i, layer in layers({step.id: step.waits_for for step in steps}).items()}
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
    """Yields each edge's start and end, and whether it only orders them."""
    for step in steps:
        yield from ((needed, step.id, False) for needed in step.needs)
        yield from ((earlier, step.id, True) for earlier in step.after)


def _dot(steps: list[Step]) -> Iterator[str]:
    def quoted(text: str) -> str:
        escapes = {"\\": "\\\\", '"': '\\"', "\n": "\\n", "&": "&amp;"}
        return f'"{text.translate(str.maketrans(escapes))}"'

    yield 'digraph {\n  rankdir=LR\n  node [shape=box, style=rounded, fontname="sans-serif"]'
    for step in steps:
        yield f"  {quoted(step.id)}" + (" [color=gray, fontcolor=gray]" if step.skipped else "")
    for start, end, only_orders in _edges(steps):
        yield f"  {quoted(start)} -> {quoted(end)}" + (" [style=dashed]" if only_orders else "")
    yield "}"


def _mermaid(steps: list[Step]) -> Iterator[str]:
    # An id such as `end` or `a[x=1]` would be syntax, and a label may hold HTML and Markdown.
    nodes = {step.id: f"s{number}" for number, step in enumerate(steps)}
    yield "flowchart LR"
    for step in steps:
        label = "".join(c if c.isalnum() or c in " /[]=,.-_" else f"#{ord(c)};" for c in step.id)
        yield f'  {nodes[step.id]}["{label}"]' + (":::skipped" if step.skipped else "")
    for start, end, only_orders in _edges(steps):
        yield f"  {nodes[start]} {'-.->' if only_orders else '-->'} {nodes[end]}"
    if any(step.skipped for step in steps):
        yield "  classDef skipped opacity:0.5"
