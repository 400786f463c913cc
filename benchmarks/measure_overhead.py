"""What measuring costs: flow's timing of a 5 ms program against `hyperfine -N`, and flow's own CPU
while a benchmark runs with the live view on. It needs hyperfine and a C compiler.
"""

import argparse
import json
import os
import pty
import random
import subprocess
import tempfile
import threading
import time
from contextlib import suppress
from pathlib import Path
from statistics import median

import psutil
import spinner

from engine import host

RUNS = 50


def by_flow(folder: Path, command: list[str]) -> float:
    workflow = {"steps": {"spin": {"measure": {"run": command, "warmup": 3, "repeat": RUNS}}}}
    (folder / "short.yaml").write_text(json.dumps(workflow))
    flow = [*spinner.FLOW, "run", str(folder / "short.yaml"), "--json"]
    run = json.loads(
        subprocess.run(flow, env=spinner.environment(folder), capture_output=True, check=True).stdout
    )
    return next(found["median"] for found in run["measurements"] if found["metric"] == "wall")


def by_hyperfine(folder: Path, command: list[str]) -> float:
    export = folder / "hyperfine.json"
    options = ["-N", "--style=none", "--warmup=3", f"--runs={RUNS}", f"--export-json={export}"]
    subprocess.run(["hyperfine", *options, " ".join(command)], capture_output=True, check=True)
    return json.loads(export.read_text())["results"][0]["median"]


def own_cpu(folder: Path, seconds: float) -> float:
    """The share of one core that flow and its helpers use, on a terminal, while a benchmark sleeps."""
    started = folder / "started"
    measure = {"setup": f"touch {started}", "run": ["sleep", str(seconds + 2)], "warmup": 0, "repeat": 1}
    (folder / "long.yaml").write_text(json.dumps({"steps": {"sleep": {"measure": measure}}}))
    screen, terminal = pty.openpty()
    flow = psutil.Popen(
        [*spinner.FLOW, "run", str(folder / "long.yaml")],
        env={name: value for name, value in spinner.environment(folder).items() if name != "CI"}
        | {"TERM": "xterm"},
        stdout=terminal,
        stderr=terminal,
    )
    os.close(terminal)

    def drain() -> None:
        with suppress(OSError):
            while os.read(screen, 65536):
                pass

    def used() -> float:
        # The CPU clock of each process, as clock_getcpuclockid(3) names it: /proc counts only in ticks.
        return sum(time.clock_gettime(~p.pid << 3 | 2) for p in [flow, *flow.children(recursive=True)])

    threading.Thread(target=drain, daemon=True).start()
    while not started.exists():
        if flow.poll() is not None:
            raise SystemExit("flow ended before its benchmark began")
        time.sleep(0.05)
    time.sleep(0.5)
    before = used()
    time.sleep(seconds)
    share = (used() - before) / seconds
    flow.wait()
    return share


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--short", action="store_true", help="a few seconds, and less sure")
    short = parser.parse_args().short
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        program = spinner.build(folder)
        command = [str(program), str(spinner.steps_for(program, 0.0045))]
        order = random.Random(1)
        rounds = [
            {tool: tool(folder, command) for tool in order.sample([by_flow, by_hyperfine], 2)}
            for _ in range(3 if short else 40)
        ]
        share = own_cpu(folder, 3 if short else 20)
    ours, theirs = (median(found[tool] for found in rounds) * 1000 for tool in (by_flow, by_hyperfine))
    ratio = median(found[by_flow] / found[by_hyperfine] for found in rounds)
    print(f"{host.kind()}\n\n| Case | Measured | Target |\n|---|---|---|")
    medians = f"{ours:.2f} and {theirs:.2f} ms"
    print(f"| A 5 ms program against `hyperfine -N` | {ratio - 1:+.1%} ({medians}) | within 3% |")
    print(f"| `flow`'s own CPU while a benchmark runs, live view on | {share:.2%} of one core | under 1% |")


if __name__ == "__main__":
    main()
