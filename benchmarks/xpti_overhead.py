"""What flow's XPTI subscriber costs for each event, and whether its memory grows with the run.

A program sends events through the real dispatcher as fast as it can. The peer is the collector behind
`sycl-trace --ur.call`, which needs real calls, so both also run under the quick suite's `submit`.
"""

import argparse
import json
import statistics
import subprocess
import tempfile
from collections.abc import Callable
from pathlib import Path

ROOT = Path(__file__).parent.parent
WORKFLOW = """
params:
  events: {type: path}
steps:
  oneapi: {uses: "flow:oneapi"}
  device: {uses: "flow:sycl-device", with: {oneapi: oneapi, device: cpu}}
  quick: {uses: "flow:suites/quick", with: {oneapi: oneapi, device: device}}
  xpti: {uses: "flow:tracers/xpti", with: {oneapi: oneapi}}
  events:
    activate: [oneapi]
    run: $CXX -O2 ${{ params.events }} -I$CMPLR_ROOT/include -L$CMPLR_ROOT/lib -lxptifw -o ${{ out }}/events
"""
SUBMIT = "quick/build[program=submit]"


def build(folder: Path) -> dict[str, Path]:
    """The outputs of the steps by id, and the toolchain as `root`."""
    (folder / "flow.yaml").write_text(WORKFLOW)
    source = f"events={ROOT / 'tests/sycl/standins/events.cpp'}"
    command = [
        f"{ROOT}/flow",
        "run",
        "flow.yaml",
        "events",
        "xpti/subscriber",
        SUBMIT,
        "--json",
        "-p",
        source,
    ]
    run = json.loads(subprocess.run(command, cwd=folder, stdout=subprocess.PIPE, check=True).stdout)
    outs = {step["id"]: Path(step["out"]) for step in run["steps"] if step.get("out")}
    return outs | {"root": outs["oneapi/packages"]}


def output_of(command: list[object], env: dict[str, str]) -> str:
    with tempfile.TemporaryDirectory() as scratch, open(Path(scratch, "output"), "w+") as output:
        subprocess.run(list(map(str, command)), env=env, cwd=scratch, stdout=output, check=True)
        output.seek(0)
        return output.read()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--short", action="store_true", help="a tenth of the events, and three rounds")
    events, rounds = (200_000, 3) if parser.parse_args().short else (2_000_000, 7)
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        outs = build(folder)
        lib = outs["root"] / "lib"
        plain = {"LD_LIBRARY_PATH": str(lib), "ONEAPI_DEVICE_SELECTOR": "opencl:cpu"}
        framework = plain | {"XPTI_TRACE_ENABLE": "1", "UR_ENABLE_LAYERS": "UR_LAYER_TRACING"}
        framework["XPTI_FRAMEWORK_DISPATCHER"] = str(lib / "libxptifw.so")
        ours = framework | {"XPTI_SUBSCRIBERS": str(outs["xpti/subscriber"] / "libflow_xpti.so")}
        collectors = {
            "No tracing": plain,
            "`calibrate`": ours | {"XPTI_CALIBRATE": "1"},
            "`view: table`": ours | {"XPTI_SYCL_PERF_OUTPUT": "table"},
            "`view: all`": ours,
        }

        def per_event(env: dict[str, str], count: int) -> tuple[float, int]:
            cost, memory = output_of([outs["events"] / "events", 1, count // 4], env).split()
            return float(cost), int(memory)

        def per_kernel(env: dict[str, str], *wrapper: object) -> float:
            output = output_of([*wrapper, outs[SUBMIT] / "submit", 50, "in-order"], env)
            return float(output.rpartition("result latency: ")[2].split()[0])

        def median(sample: Callable[..., float]) -> float:
            return statistics.median(sample() for _ in range(rounds))

        untraced = median(lambda: per_kernel(plain))
        growth = f"{events // 10:,} → {events:,} events"
        print(f"| Collector | CPU ns an event | Peak MiB, {growth} | µs a kernel | Ratio |")
        print("|---|--:|--:|--:|--:|")
        for name, env in collectors.items():
            cost = median(lambda env=env: per_event(env, events)[0])
            memory = " → ".join(f"{per_event(env, count)[1] / 1024:.0f}" for count in (events // 10, events))
            kernel = untraced if env is plain else median(lambda env=env: per_kernel(env))
            print(f"| {name} | {cost:.0f} | {memory} | {kernel:.1f} | {kernel / untraced:.2f} |")
        peer = median(lambda: per_kernel(plain, outs["root"] / "bin/sycl-trace", "--ur.call", "--sycl"))
        print(f"| `sycl-trace --ur.call --sycl` | | | {peer:.1f} | {peer / untraced:.2f} |")


if __name__ == "__main__":
    main()
