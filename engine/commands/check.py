"""Looks a plan over without running it, for `flow check` and `flow plan`."""

from engine.execute.context import Context, Observer
from engine.session.dry_run import Forecast, forecast
from engine.session.planning import Plan, preflight


def check(plan: Plan) -> list[str]:
    """Raises for what is wrong anywhere, and gives warnings of what would stop a run on this host."""
    return _warnings(plan, Context(plan.options, plan.run, Observer()))


def check_and_forecast(plan: Plan) -> tuple[list[str], list[Forecast]]:
    # With one context, the inputs are scanned once.
    context = Context(plan.options, plan.run, Observer())
    return _warnings(plan, context), forecast(plan, context)


def _warnings(plan: Plan, context: Context) -> list[str]:
    problems = preflight(plan, context, on_this_host=False)
    return [*dict.fromkeys(f"{error.place}: {error.problem}" for error in problems), *plan.warnings]
