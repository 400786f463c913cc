"""Metrics in the order of the top-down tree, and that tree for the figures that perf printed itself."""

from msgspec import Struct, field

from engine.trace.summary import Summary


class Node(Struct, kw_only=True):
    name: str
    value: float | None
    """In `unit`. None where `missing` or `problem` says why there is none."""
    unit: str = ""
    pmu: str = ""
    """The kind of core, on a hybrid CPU."""
    level: int = 0
    """From 1 within the tree, and 0 for other metrics."""
    parent: str = ""
    flagged: bool | None = None
    """Whether it is past its threshold. None where that is unknown."""
    running: float = 100.0
    """Under 100, the least percentage of the time for which one of its events was counted."""
    low: float | None = None
    high: float | None = None
    """Where `value` rests on a table's mean retirement latencies: its range, from their least to greatest."""
    events: list[str] = field(default_factory=list)
    missing: list[str] = field(default_factory=list)
    problem: str = ""


class BrokenNode(Node):
    """A metric whose formula is at fault, whatever was counted."""


# perf prints neither parents nor thresholds. These are the first three levels of Intel's method.
_CHILDREN = {
    "frontend_bound": "fetch_latency fetch_bandwidth",
    "bad_speculation": "branch_mispredicts machine_clears",
    "backend_bound": "memory_bound core_bound",
    "retiring": "light_operations heavy_operations",
    "fetch_latency": "icache_misses itlb_misses branch_resteers ms_switches lcp dsb_switches",
    "fetch_bandwidth": "mite dsb lsd",
    "memory_bound": "l1_bound l2_bound l3_bound dram_bound store_bound",
    "core_bound": "divider ports_utilization",
    "light_operations": "fp_arith memory_operations",
    "heavy_operations": "few_uops_instructions microcode_sequencer",
}
_PARENTS = {f"tma_{child}": f"tma_{name}" for name, names in _CHILDREN.items() for child in names.split()}
_USUAL_THRESHOLDS = {
    "tma_frontend_bound": 15,
    "tma_bad_speculation": 15,
    "tma_backend_bound": 20,
    "tma_retiring": 70,
    "tma_memory_bound": 20,
    "tma_core_bound": 10,
}


def tree(summary: Summary) -> list[Node]:
    """The `tma_` figures among a summary's counters, flagged by the usual thresholds of big cores."""
    nodes: dict[tuple[str, str], Node] = {}
    for counter in summary.counters:
        if not counter.name.startswith("tma_"):
            continue
        node = Node(name=counter.name, value=counter.value, unit=counter.unit, pmu=counter.scope)
        node.parent, node.level = _PARENTS.get(node.name, ""), _level(node.name)
        node.running = counter.running
        if node.value is None:
            node.problem = counter.status
        elif node.name in _USUAL_THRESHOLDS and "atom" not in node.pmu:
            node.flagged = node.value > _USUAL_THRESHOLDS[node.name]
        nodes.setdefault((node.pmu, node.name), node)
    for node in nodes.values():
        if node.flagged and (parent := nodes.get((node.pmu, node.parent))):
            node.flagged = parent.flagged
    return in_tree_order(list(nodes.values()))


def _level(name: str) -> int:
    if name in _PARENTS:
        return _level(_PARENTS[name]) + 1
    return int(name.removeprefix("tma_") in _CHILDREN)


def in_tree_order(nodes: list[Node]) -> list[Node]:
    """By kind of core; children follow their parent, largest first; metrics outside the tree come last."""
    by_name = {(node.pmu, node.name): node for node in nodes}

    def path(node: Node) -> list[tuple[int, float, str]]:
        parent = by_name.get((node.pmu, node.parent))
        above = path(parent) if parent and 0 < parent.level < node.level else []
        return [*above, (node.level, -(node.value or 0) if node.level else 0, node.name)]

    return sorted(nodes, key=lambda node: ("atom" in node.pmu, node.pmu, not node.level, path(node)))
