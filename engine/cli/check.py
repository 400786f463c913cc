"""`flow check`."""

from typing import Any

import click

from engine.cli.options import json_option, make_request, planning_options
from engine.cli.terminal.output import print_json, print_warning
from engine.execute.context import Context, Observer
from engine.quantities import counted
from engine.session.planning import Plan, plan_workflow, preflight


@click.command("check")
@planning_options
@json_option
def command(as_json: bool, **options: Any) -> None:
    """Report every error in a workflow, and run nothing.

    What only this host lacks, such as a tool or a GPU, is a warning.
    """
    plan = plan_workflow(make_request(**options), read_only=True)
    warnings = look_over(plan, Context(plan.options, plan.run, Observer()))
    steps = [step.id for step in plan.planner.steps.values()]
    if as_json:
        print_json(
            {"ok": True, "workflow": plan.run.workflow, "steps": steps, "errors": [], "warnings": warnings}
        )
    else:
        print(f"{options['workflow']} is fine: {counted(len(steps), 'step')}")


def look_over(plan: Plan, context: Context) -> list[str]:
    """Raises for what is wrong anywhere, and warns of what would stop a run on this host."""
    problems = preflight(plan, context, on_this_host=False)
    warnings = list(dict.fromkeys(f"{error.place}: {error.problem}" for error in problems)) + plan.warnings
    for warning in warnings:
        print_warning(warning)
    return warnings
