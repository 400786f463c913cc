"""What a benchmark is called in history."""


def benchmark_name(step_id: str, name: str | None = None, item: str | None = None) -> str:
    """`name` is the one that the workflow gives. Pass `item` unless `name` already tells items apart."""
    return f"{name or step_id}/{item}" if item is not None else name or step_id
