"""What history costs a run with nothing to do: one cached step, after 10 runs and after 1,000."""

import argparse
import os
import random
import resource
import subprocess
import sys
import tempfile
import time
from datetime import timedelta
from pathlib import Path
from statistics import median

from engine.results.folder import Results, new_run_id

POLICIES = {
    "All runs kept": "{runs: {within: 10y}}",
    "The same, with rules for logs and the cache": (
        "{runs: {within: 10y, daily: 365, max_size: 5GB}, logs: {last: 30},"
        " cache: {max_size: 50GB, unused: 30d}}"
    ),
}


def run(folder: Path) -> tuple[float, float]:
    """Wall and CPU seconds."""
    env = os.environ | {"FLOW_HOME": f"{folder}/cache", "FLOW_MACHINE_LOCK": f"{folder}/lock"}
    command = [sys.executable, "-I", "-m", "engine", "run", "flow.yaml", "--results", "results"]
    before, began = resource.getrusage(resource.RUSAGE_CHILDREN), time.perf_counter()
    subprocess.run(command, cwd=folder, env=env, check=True, stdout=subprocess.DEVNULL)
    wall, after = time.perf_counter() - began, resource.getrusage(resource.RUSAGE_CHILDREN)
    return wall, after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime


def prepare(folder: Path, policy: str, runs: int) -> None:
    """One real run, and copies of it for the nights before."""
    folder.mkdir()
    (folder / "flow.yaml").write_text(f"steps: {{one: {{run: 'true'}}}}\nretention: {policy}\n")
    run(folder)
    results = Results(folder / "results")
    record = results.find()
    for _ in range(runs - 3):
        record.timestamp -= timedelta(days=1)
        record.id = new_run_id(record.timestamp)
        results.save(record)
    run(folder)


def time_next_run(folder: Path) -> tuple[float, float]:
    """Takes out the oldest run afterwards, so that the count stays."""
    taken = run(folder)
    oldest = min((folder / "results/runs").iterdir())
    oldest.rename(folder / oldest.name)
    return taken


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--repeat", type=int, default=30)
    repeat = parser.parse_args().repeat
    print("| Policy | 10th run | 1,000th run | Ratio | Ratio of CPU time |\n|---|--:|--:|--:|--:|")
    for title, policy in POLICIES.items():
        with tempfile.TemporaryDirectory() as base:
            samples: dict[int, list[tuple[float, float]]] = {10: [], 1000: []}
            for runs in samples:
                prepare(Path(base, str(runs)), policy, runs)
            for runs in random.Random(0).sample([*samples] * repeat, 2 * repeat):
                samples[runs].append(time_next_run(Path(base, str(runs))))
        (few, few_cpu), (many, many_cpu) = (map(median, zip(*each, strict=True)) for each in samples.values())
        ratios = f"{many / few:.2f} | {many_cpu / few_cpu:.2f}"
        print(f"| {title} | {few * 1000:.0f} ms | {many * 1000:.0f} ms | {ratios} |")


if __name__ == "__main__":
    main()
