"""`flow check`."""

from typing import Any

import click

from engine.cli.options import json_option, make_request, planning_options
from engine.cli.terminal.output import print_json, print_warning
from engine.quantities import counted
from engine.session.dry_run import check
from engine.session.planning import plan_workflow


@click.command("check")
@planning_options
@json_option
def command(as_json: bool, **options: Any) -> None:
    """Report every error in a workflow, and run nothing.

    What only this host lacks, such as a tool or a GPU, is a warning.
    """
    plan = plan_workflow(make_request(**options), read_only=True)
    warnings = check(plan)
    for warning in warnings:
        print_warning(warning)
    steps = [step.id for step in plan.planner.steps.values()]
    if as_json:
        print_json(
            {"ok": True, "workflow": plan.run.workflow, "steps": steps, "errors": [], "warnings": warnings}
        )
    else:
        print(f"{options['workflow']} is fine: {counted(len(steps), 'step')}")
