"""How often an A/B is wrong: a real program against itself, and against one that does 10% more work.

Each trial is a `flow run` with the default settings. Beside it stands the fixed rule that calls a
change of the medians by over 5% better or worse, on the same samples and on three runs a side.
"""

import argparse
import json
import multiprocessing
import os
import random
import subprocess
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from statistics import median

import spinner

from engine import host

WORKFLOW = """
params: {program: {type: path}, old: {type: int}, new: {type: int}}
steps:
  spin:
    matrix: {side: [old, new]}
    measure:
      compare: side
      run: ${{ params.program }} ${{ params[matrix.side] }}
"""


def fluctuate(seed: int) -> None:
    generator = random.Random(seed)
    while True:
        until = time.monotonic() + generator.expovariate(1 / 0.2)
        while time.monotonic() < until:
            pass
        time.sleep(generator.expovariate(1 / 0.2))


@contextmanager
def load(seed: int, processes: int) -> Iterator[None]:
    """Processes that each work and rest in turns of about 0.2 s."""
    workers = [
        multiprocessing.Process(target=fluctuate, args=(seed + n,), daemon=True) for n in range(processes)
    ]
    for worker in workers:
        worker.start()
    try:
        yield
    finally:
        for worker in workers:
            worker.kill()
            worker.join()


def fixed_rule(old: list[float], new: list[float]) -> str:
    ratio = median(new) / median(old)
    return "worse" if ratio > 1.05 else "better" if ratio < 0.95 else "same"


def trial(folder: Path, program: Path, old: int, new: int) -> tuple[str, str, str, int]:
    """flow's verdict, the fixed rule's two, and the number of rounds."""
    params = [f"-p{name}={value}" for name, value in {"program": program, "old": old, "new": new}.items()]
    command = [*spinner.FLOW, "run", str(folder / "ab.yaml"), "--json", *params]
    run = json.loads(
        subprocess.run(command, env=spinner.environment(folder), capture_output=True, check=True).stdout
    )
    before, after = (found["samples"] for found in run["measurements"] if found["metric"] == "wall")
    return (
        run["comparisons"][0]["verdict"],
        fixed_rule(before, after),
        fixed_rule(before[:3], after[:3]),
        len(before),
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--trials", type=int, default=20, help="for each row (default: 20)")
    parser.add_argument("--seed", type=int, default=1, help="of the load")
    options = parser.parse_args()
    cases = [
        ("Itself, quiet", 1.0, False, ("better", "worse")),
        ("Itself, fluctuating load", 1.0, True, ("better", "worse")),
        ("10% more work, quiet", 1.1, False, ("worse",)),
    ]
    print(f"{host.kind()}\n")
    print("| Against | Counted | flow | 5% rule, same samples | 5% rule, 3 runs | Rounds (median) |")
    print("|---|---|---:|---:|---:|---:|")
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        (folder / "ab.yaml").write_text(WORKFLOW)
        program = spinner.build(folder)
        steps = spinner.steps_for(program, 0.02)
        for title, work, loaded, counted in cases:
            with load(options.seed, 2 * len(os.sched_getaffinity(0)) if loaded else 0):
                trials = [trial(folder, program, steps, round(steps * work)) for _ in range(options.trials)]
            counts = [
                f"{sum(found[rule] in counted for found in trials)} of {len(trials)}" for rule in range(3)
            ]
            rounds = median(found[3] for found in trials)
            print(f"| {title} | {' or '.join(counted)} | {' | '.join(counts)} | {rounds:g} |", flush=True)


if __name__ == "__main__":
    main()
