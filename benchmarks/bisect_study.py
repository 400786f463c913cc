"""How often `flow bisect` names the right commit, beside a bisection by a fixed 5% rule.

Each trial has a new repository of a C program: 64 commits after the good one, of which one adds 10%
more work and two others do not compile. One of those is the middle commit, which every search tries
first, unless that is the culprit or its parent. `flow bisect` has its default settings.
"""

import argparse
import json
import random
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from statistics import median

import spinner

from engine import host

COMMITS = 64
FIXED_LIMIT = 0.05

SOURCE = """
int main(void) {{
    unsigned long state = {number};
    for (long left = {steps}; left > 0; left--) {{
        state = state * 6364136223846793005UL + 1;
        __asm__ volatile("" : "+r"(state));
    }}
    return 0{end}
}}
"""

WORKFLOW = """
params: {ref: main}
steps:
  source: {git: {url: repo, ref: "${{ params.ref }}"}}
  build:
    tools: [cc]
    run: cc -O1 ${{ steps.source.out }}/spin.c -o ${{ out }}/spin
  spin:
    measure: {run: "${{ steps.build.out }}/spin"}
"""


def git(repo: Path, *arguments: str) -> str:
    identity = ["-c", "user.name=study", "-c", "user.email=study@example.org"]
    return subprocess.check_output(["git", "-C", repo, *identity, *arguments], text=True).strip()


def make_history(repo: Path, steps: int, culprit: int, broken: set[int]) -> list[str]:
    repo.mkdir()
    git(repo, "init", "--quiet", "--initial-branch=main")
    for number in range(COMMITS + 1):
        work = round(steps * 1.1) if number >= culprit else steps
        (repo / "spin.c").write_text(
            SOURCE.format(number=number, steps=work, end="" if number in broken else ";")
        )
        git(repo, "add", "spin.c")
        git(repo, "commit", "--quiet", "--message", f"Change {number}")
    return git(repo, "rev-list", "--reverse", "main").split()


def by_fixed_rule(folder: Path, commits: list[str]) -> str:
    """As a script for `git bisect run`: bad if the median of three runs is 5% above the good end's."""

    def seconds(commit: str) -> float | None:
        source, program = git(folder / "repo", "show", f"{commit}:spin.c"), folder / "fixed"
        compiler = ["cc", "-O1", "-x", "c", "-", "-o", program]
        if subprocess.run(compiler, input=source, text=True, capture_output=True, check=False).returncode:
            return None
        times = []
        for _ in range(4):
            began = time.perf_counter()
            subprocess.run([program], check=True)
            times.append(time.perf_counter() - began)
        return median(times[1:])

    left, limit = list(commits), (seconds(commits[0]) or 0) * (1 + FIXED_LIMIT)
    while len(left) > 2:
        middle = len(left) // 2
        if (taken := seconds(left[middle])) is None:
            del left[middle]
        else:
            left = left[: middle + 1] if taken > limit else left[middle:]
    return left[-1]


def trial(folder: Path, steps: int, seed: int, metric: str) -> tuple[bool, bool, int, float]:
    """Whether each method was right, and flow's samples and seconds."""
    generator = random.Random(seed)
    culprit = generator.randint(1, COMMITS)
    elsewhere = [number for number in range(1, COMMITS) if number not in (culprit - 1, culprit)]
    generator.shuffle(elsewhere)
    broken = set(sorted(elsewhere, key=lambda number: number != COMMITS // 2)[:2])
    commits = make_history(folder / "repo", steps, culprit, broken)
    (folder / "flow.yaml").write_text(WORKFLOW)
    asked = ["--param", "ref", "--good", commits[0], "--bad", "main", "--benchmark", "spin", "--json"]
    began = time.perf_counter()
    ended = subprocess.run(
        [*spinner.FLOW, "bisect", "flow.yaml", *asked, "--metric", metric],
        cwd=folder,
        env=spinner.environment(folder),
        capture_output=True,
        text=True,
        check=False,
    )
    seconds = time.perf_counter() - began
    if "folder" not in ended.stdout:
        raise SystemExit(ended.stderr)
    found = json.loads(ended.stdout)
    rounds = json.loads(Path(found["folder"], "bisection.json").read_text())["rounds"]
    samples = sum(len(values) for together in rounds.values() for values in together)
    return (
        found["commit"] == commits[culprit],
        by_fixed_rule(folder, commits) == commits[culprit],
        samples,
        seconds,
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--trials", type=int, default=10)
    parser.add_argument("--short", action="store_true", help="one trial")
    parser.add_argument("--seconds", type=float, default=0.05, help="how long the program works")
    parser.add_argument("--metric", default="wall", help="what flow bisects: cpu suffers less from load")
    options = parser.parse_args()
    outcomes = []
    with tempfile.TemporaryDirectory() as scratch:
        steps = spinner.steps_for(spinner.build(Path(scratch)), options.seconds)
        for seed in range(1 if options.short else options.trials):
            folder = Path(scratch, str(seed))
            folder.mkdir()
            outcomes.append(trial(folder, steps, seed, options.metric))
            print(
                "flow right: {}, 5% rule right: {}, {} samples, {:.0f} s".format(*outcomes[-1]),
                file=sys.stderr,
            )
    right, fixed_right, samples, seconds = zip(*outcomes, strict=True)
    print(f"{host.kind()}\n")
    print("| `flow bisect`: right | 5% rule: right | Samples, median | Time, median |")
    print("|--:|--:|--:|--:|")
    counts = " | ".join(f"{sum(each)} of {len(each)}" for each in (right, fixed_right))
    print(f"| {counts} | {median(samples):.0f} | {median(seconds):.0f} s |")


if __name__ == "__main__":
    main()
