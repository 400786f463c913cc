"""`flow graph`."""

from typing import Any

import click

from engine.cli.options import json_option, make_request, planning_options
from engine.cli.terminal.graph import print_graph
from engine.cli.terminal.output import print_json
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
    print_graph(drawn, style)
    if style == "text" and (hidden := len(plan.steps) - len(drawn)):
        print(f"\n--all also shows {counted(hidden, 'skipped step')}")
