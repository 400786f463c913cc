"""A summary's figures as people read them, the same in the terminal and in reports."""

from engine.trace.summary import Counter, Kind

TASK_NOTE = "A task is the host's time around a submission, not its kernel's time."


def format_amount(amount: float, unit: str = "ns", *, signed: bool = False) -> str:
    """`amount` is in a summary's `unit`."""
    sign = "-" if amount < 0 else "+" if signed else ""
    amount = abs(amount)
    if unit != "ns":
        return f"{sign}{amount:,.0f} {unit}"
    for name in ("ns", "µs", "ms"):
        if amount < 999.5:
            return f"{sign}{amount:.3g} {name}"
        amount /= 1000
    return f"{sign}{amount:.3g} s" if amount < 999.5 else f"{sign}{amount:,.0f} s"


def format_number(value: float) -> str:
    return f"{value:,.0f}" if abs(value) >= 100_000 else f"{value:,.6g}"


def format_counter(counter: Counter) -> str:
    """Its value, or why it has none."""
    if counter.value is None:
        return counter.status
    return f"{format_number(counter.value)} {counter.unit}".rstrip()


def counter_note(counter: Counter) -> str:
    """What limits trust in its value."""
    notes = []
    if counter.value is not None and counter.running < 100:
        notes.append(f"multiplexed: counted {counter.running:.4g}% of the time")
    if counter.variance is not None and counter.value is not None:
        notes.append(f"± {counter.variance:g}%")
    if counter.samples > 1 and counter.low is not None and counter.high is not None:
        spread = f"{format_number(counter.low)} to {format_number(counter.high)}"
        notes.append(f"mean of {counter.samples:,}, {spread}")
    return "; ".join(notes)


def labelled(name: str, kind: Kind) -> str:
    """For where no column gives the kind: a task is named after its kernel, and must not pass for it."""
    return {"task": f"{name} [task, host side]", "device": f"{name} [device]"}.get(kind, name)
