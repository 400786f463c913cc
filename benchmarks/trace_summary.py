"""Times `flow trace summary` on large Chrome traces, against `json.load` and the same sums in plain Python.

    python benchmarks/trace_summary.py            300 MB and 3 GB; needs 4 GB in $TMPDIR
    python benchmarks/trace_summary.py --no-huge  300 MB only
    python benchmarks/trace_summary.py --quick    30 MB and 300 MB, to try the script

The trace is shaped as unitrace writes it: times since 1970, four host threads with nested calls, kernels
and flow arrows, and not in order of time.
"""

import argparse
import json
import math
import os
import random
import subprocess
import sys
import tempfile
import time
from collections import defaultdict
from pathlib import Path
from typing import Any, NamedTuple

MB = 1_000_000
THREADS = 4
LAUNCHES_PER_FLUSH = 2000


class Timing(NamedTuple):
    seconds: float
    cpu_seconds: float
    megabytes: float
    rows: dict[str, dict[str, Any]]


def launch(rng: random.Random, thread: int, start: int, serial: int) -> tuple[str, int]:
    """The events of one kernel launch, and when its thread is free again."""

    def span(name: str, at: int, length: int, category: str = "cpu_op") -> str:
        pid, tid = (4242, 4242 + thread) if category == "cpu_op" else (4294967295, 4294967295 - thread)
        # Quarters of a microsecond are exact in the peer's floats, so both must nest alike.
        return (
            f'{{"ph": "X", "tid": {tid}, "pid": {pid}, "name": "{name}", "cat": "{category}", '
            f'"ts": {1750000000000000 + at // 4}.{at % 4 * 250000:06}, "dur": {length / 4:.6f}, '
            f'"args": {{"id": "{serial}"}}}},\n'
        )

    append, wait = 8 + int(rng.lognormvariate(3, 0.6)), 8 + int(rng.lognormvariate(5, 1))
    kernel = f"Kernel{rng.randrange(200)}<float, 4>[SIMD32 {{512; 1; 1}} {{64; 1; 1}}]"
    events = [
        span("zeKernelSetArgumentValue", start + 2, 1 + append % 3),
        span("zeCommandListAppendLaunchKernel", start + 6, append),
        span("urEnqueueKernelLaunch", start + 1, append + 7),
        span("submit", start, append + 10),
        span("zeEventHostSynchronize", start + append + 12, wait),
        span(kernel, start + append + 12, wait - 4, "gpu_op"),
        f'{{"ph": "s", "tid": {4242 + thread}, "pid": 4242, "name": "dep", "cat": "Flow_H2D_{serial}_0", '
        f'"ts": {1750000000000000 + start // 4}.000000, "id": {serial}}},\n',
    ]
    return "".join(events), start + append + wait + 16


def write_trace(path: Path, size: int) -> None:
    rng, clocks, serial = random.Random(1), [0] * THREADS, 0
    with open(path, "w") as file:
        file.write('{ "traceEvents":[\n')
        while file.tell() < size:
            thread = rng.randrange(THREADS)
            for _ in range(LAUNCHES_PER_FLUSH):
                serial += 1
                events, clocks[thread] = launch(rng, thread, clocks[thread], serial)
                file.write(events)
        file.write('{"ph": "M", "name": "process_name", "pid": 4242, "args": {"name": "HOST"}}\n]\n}\n')


def peer(path: str) -> None:
    """Calls, total and self time and percentiles. Unlike flow it builds no call tree."""
    with open(path) as file:
        events = json.load(file)["traceEvents"]
    threads, lengths = defaultdict(list), defaultdict(list)
    for event in events:
        if event["ph"] == "X":
            threads[event["pid"], event["tid"]].append((event["ts"], -event["dur"], event["name"]))
            lengths[event["name"]].append(event["dur"])
    in_callees: dict[str, float] = defaultdict(float)
    for spans in threads.values():
        stack: list[tuple[float, str]] = []
        for start, negated, name in sorted(spans):
            while stack and stack[-1][0] <= start:
                stack.pop()
            if stack:
                in_callees[stack[-1][1]] -= negated
            stack.append((start - negated, name))
    rows = []
    for name, values in lengths.items():
        values.sort()
        row = {"name": name, "calls": len(values), "total_ns": round(1000 * sum(values))}
        row["self_ns"] = round(1000 * (sum(values) - in_callees[name]))
        row |= {f"p{p}_ns": 1000 * values[(len(values) * p + 99) // 100 - 1] for p in (50, 90, 99)}
        rows.append(row)
    print(json.dumps({"rows": rows}), flush=True)
    # Freeing millions of objects is no part of the job.
    os._exit(0)


def timed(*command: str | Path) -> Timing:
    began = time.perf_counter()
    with subprocess.Popen([sys.executable, *command], stdout=subprocess.PIPE) as process:
        assert process.stdout
        output = process.stdout.read()
        _, status, usage = os.wait4(process.pid, 0)
    seconds = time.perf_counter() - began
    if status:
        sys.exit(f"{command} failed")
    rows = {row["name"]: row for row in json.loads(output)["rows"]}
    return Timing(seconds, usage.ru_utime + usage.ru_stime, usage.ru_maxrss * 1024 / MB, rows)


def check_agreement(ours: Timing, theirs: Timing) -> None:
    assert ours.rows.keys() == theirs.rows.keys()
    for name, row in theirs.rows.items():
        for key in row.keys() - {"name"}:
            tolerance = 0.01 if key.startswith("p") else 0
            assert math.isclose(ours.rows[name][key], row[key], rel_tol=tolerance), (name, key)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--quick", action="store_true", help="a tenth of each size")
    parser.add_argument("--no-huge", action="store_true", help="leave out the larger trace")
    parser.add_argument("--peer", help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.peer:
        peer(options.peer)
    size = 30 if options.quick else 300
    print("| Trace | Program | Time | CPU | Peak memory | Ratio | Target |\n|---|---|--:|--:|--:|---|---|")

    def report(megabytes: int, program: str, timing: Timing, ratio: str = "", target: str = "") -> None:
        figures = f"{timing.seconds:.1f} s | {timing.cpu_seconds:.1f} s | {timing.megabytes:,.0f} MB"
        print(f"| {megabytes:,} MB | {program} | {figures} | {ratio} | {target} |", flush=True)

    with tempfile.TemporaryDirectory(prefix="flow-benchmark-") as folder:
        trace = Path(folder) / "trace.json"
        flow = ("-m", "engine", "trace", "summary", "--json", trace)
        write_trace(trace, size * MB)
        rounds = [(timed(__file__, "--peer", trace), timed(*flow)) for _ in range(1 if options.quick else 3)]
        theirs, ours = (
            min(timings, key=lambda timing: timing.seconds) for timings in zip(*rounds, strict=True)
        )
        check_agreement(ours, theirs)
        report(size, "`json.load` and sums", theirs)
        speed = f"{theirs.seconds / ours.seconds:.1f}× as fast"
        report(size, "`flow trace summary`", ours, speed, "3×, under 150 MB")
        if not options.no_huge:
            write_trace(trace, 10 * size * MB)
            huge = timed(*flow)
            growth = f"{huge.seconds / ours.seconds:.1f}× as long"
            report(10 * size, "`flow trace summary`", huge, growth, "at most 15×, under 300 MB")


if __name__ == "__main__":
    main()
