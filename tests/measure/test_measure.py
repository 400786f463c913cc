"""The `measure` action."""

import json
import math
import os
import signal
import subprocess
import sys

import jsonschema
import psutil
import pytest

from engine.measure import machine
from support import ROOT, finish, wait_until

NOTES = 'env: {NOTES: "${{ env.NOTES }}"}'


def gone(pid):
    try:
        return psutil.Process(int(pid)).status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


def test_every_repeat_is_a_fresh_process_in_a_fresh_folder(project, notes, stored):
    project.workflow(
        NOTES
        + r"""
steps:
  tools:
    exports: echo activated >> "$NOTES"; export SPEED=12
  bench:
    activate: [tools]
    inputs: [data/in.txt]
    measure:
      cwd: data
      warmup: 2
      repeat: 3
      setup: test ! -e left; test "$(cat in.txt)" = clean; echo setup >> "$NOTES"
      run: echo run >> "$NOTES"; touch left; echo dirty > in.txt; echo "took $SPEED ms, pid $$"
      check: test -e left; echo check >> "$NOTES"; echo once >> "$FLOW_SUMMARY"
      parse:
        - {regex: 'took (?P<value>\S+) (?P<unit>\w+)', name: latency}
        - {regex: 'pid (\d+)', name: pid, better: higher}
""",
        files={"data/in.txt": "clean"},
    )

    run = project.run()

    assert notes.read_text().split() == ["activated", *["setup", "run", "check"] * 5]
    bench = stored(run)["bench"]
    assert list(bench["metrics"]) == ["latency", "pid", "wall", "cpu", "max_rss"]
    assert len(set(bench["metrics"]["pid"]["samples"])) == 3
    assert bench["stopped"] == "count"
    expected = {
        "benchmark": "bench",
        "metric": "latency",
        "unit": "ms",
        "better": "lower",
        "samples": [12] * 3,
    }
    assert expected.items() <= run.json["measurements"][0].items()
    assert run.step("bench").summary.split() == ["once"]
    assert "took 12 ms" in run.step("bench").log.read_text()
    assert project.run().statuses["bench"] == "ran"


def test_costs_are_the_benchmarks_own(project, stored):
    hog = "import time; b = bytearray(b'x') * 80_000_000\nwhile time.process_time() < 0.3: pass"
    project.write("hog.py", hog + "\nprint(flush=True); time.sleep(60)")
    project.workflow(f"""
        defaults: {{measure: {{warmup: 0, repeat: 1}}}}
        steps:
          slow-start: {{exports: sleep 1}}
          orphan:
            inputs: [hog.py]
            measure: {{run: "read < <({sys.executable} hog.py)"}}
          small:
            needs: [orphan]
            activate: [slow-start]
            measure: {{setup: sleep 1, run: "true"}}
    """)

    found = stored(project.run())

    orphan, small = ({m: v["median"] for m, v in found[n]["metrics"].items()} for n in ("orphan", "small"))
    assert orphan["max_rss"] > 80e6 and orphan["cpu"] >= 0.29 and orphan["wall"] >= 0.29
    assert small["max_rss"] < 4e6 and small["cpu"] < 0.1 and small["wall"] < 1


@pytest.mark.parametrize(
    ("command", "shell"),
    [
        ("./parent 'a b' \"c\" d\\ e", False),
        ("./parent 'a b' c \\\n  'd e'\n", False),
        ("./parent a\\ b c 'd e'; :", True),
    ],
)
def test_single_command_has_no_shell_around_it(project, notes, command, shell):
    script = '#!/bin/sh\n{ cat /proc/$PPID/comm; printf "%s\\n" "$@"; } > "$NOTES"'
    project.write("parent", script, executable=True)
    steps = {"b": {"inputs": ["parent"], "measure": {"run": command, "repeat": 1}}}
    project.workflow(f"{NOTES}\nsteps: {json.dumps(steps)}")

    project.run()

    parent, *arguments = notes.read_text().splitlines()
    assert (parent == "bash", arguments) == (shell, ["a b", "c", "d e"])


def test_result_says_what_ended_the_sampling(project, stored):
    project.workflow(r"""
        defaults: {measure: {warmup: 0, parse: {regex: '(\d+)', unit: ms}}}
        steps:
          steady: {measure: {run: echo 5, repeat: {budget: 5m}}}
          wild: {measure: {run: echo $RANDOM, repeat: {max: 8, budget: 5m}}}
          slow: {measure: {run: sleep 0.1; echo $RANDOM, repeat: {min: 2, budget: 50ms}}}
    """)

    found = stored(project.run())

    ends = {name: (b["stopped"], len(b["metrics"]["value"]["samples"])) for name, b in found.items()}
    assert ends == {"steady": ("precise", 6), "wild": ("max", 8), "slow": ("budget", 2)}
    assert any("asked for" in warning for warning in found["wild"]["warnings"])


def test_each_kind_of_failure_is_recorded_and_stops_nothing_else(project, notes, stored):
    project.workflow(
        NOTES
        + r"""
defaults: {measure: {warmup: 0, repeat: 2}}
steps:
  crash: {measure: {run: echo last words; kill -SEGV $$}}
  status: {measure: {run: exit 3}}
  missing: {measure: {run: [no-such-program]}}
  setup: {measure: {setup: exit 4, run: "true"}}
  check: {measure: {run: "true", check: exit 5}}
  silent: {measure: {run: echo no device, parse: {regex: 'took (\S+)', unit: s}}}
  nan: {measure: {run: echo took nan, parse: {regex: 'took (\S+)', unit: s}}}
  file: {measure: {run: "true", parse: {format: csv, file: out.csv}}}
  fickle:
    measure:
      run: if [ -s "$NOTES" ]; then echo a=1; else echo a=1 b=2 | tee "$NOTES"; fi
      parse: {regex: '(?P<name>\w)=(?P<value>\d)', unit: s}
  hang: {timeout: 1s, measure: {run: sleep 60}}
  build: {run: exit 1}
  blocked: {needs: [build], measure: {run: "true"}}
  fine: {measure: {run: "true"}}
"""
    )

    run = project.run(status=1)

    errors = {name: benchmark["error"] for name, benchmark in stored(run).items()}
    expected = {
        "crash": "SIGSEGV",
        "status": "status 3",
        "missing": "status 127",
        "setup": "setup",
        "check": "check",
        "silent": "nothing matches",
        "nan": "nan",
        "file": "out.csv",
        "fickle": "only some runs of the command gave b",
        "hang": "time",
        "blocked": "blocked",
    }
    assert {name: part for name, part in expected.items() if part not in errors[name]} == {}
    assert {found["benchmark"] for found in run.json["measurements"]} == {"fine"}
    assert "last words" in run.stderr and "no device" in run.stderr


def test_each_measures_every_listed_item_apart(project, stored):
    project.workflow(r"""
        defaults: {measure: {warmup: 0, repeat: 1}}
        steps:
          suite:
            measure:
              each: printf '%s\n' 1 '' broken '2; 3'
              run: echo took ${{ item }} ms
              parse: {regex: 'took (\d)', unit: ms}
          named:
            measure: {each: echo x, name: "own-${{ item }}", aliases: [box, "was-${{ item }}"], run: "true"}
          none: {measure: {each: "true", run: "true"}}
          clash: {measure: {each: echo -e 'a1\na2', name: "${{ item[0] }}", run: "true"}}
          no-each: {measure: {run: "echo ${{ item }}"}}
    """)

    run = project.run(status=1)

    found = stored(run)
    assert set(found) == {"suite/1", "suite/broken", "suite/2; 3", "own-x", "none", "clash", "no-each"}
    assert run.step("suite").log.read_text().endswith("took broken ms\n")
    assert found["own-x"]["aliases"] == ["box/x", "was-x"]
    assert "both 'a1' and 'a2'" in found["clash"]["error"]
    assert "'item'" in found["no-each"]["error"]
    assert found["suite/2; 3"]["metrics"]["value"]["median"] == 2
    assert "nothing matches" in found["suite/broken"]["error"]
    assert "no names" in found["none"]["error"]


def test_record_holds_the_keys_the_versions_and_the_host(project, stored):
    project.workflow(r"""
        steps:
          compiler: {run: echo version.cc=14.1 >> "$FLOW_VALUES"}
          other: {run: echo version.other=1 >> "$FLOW_VALUES"}
          build: {needs: [compiler], run: "true"}
          bench:
            needs: [build]
            tags: [quick]
            measure:
              name: triad
              aliases: [stream]
              group: memory
              series: {device: gpu, size: 4}
              gate: false
              repeat: 1
              run: echo 3 GB/s >&2; echo 4 > out.txt
              parse:
                - {regex: '(?P<value>\d) (?P<unit>\S+)', name: rate}
                - {regex: '(\d)', file: out.txt, name: wall, unit: ms}
    """)

    run = project.run()

    bench = stored(run)["triad"]
    expected = {"step": "bench", "aliases": ["stream"], "group": "memory", "gated": False, "tags": ["quick"]}
    assert (
        expected | {"series": {"device": "gpu", "size": "4"}, "versions": {"cc": "14.1"}}
    ).items() <= bench.items()
    assert (bench["metrics"]["rate"]["better"], bench["metrics"]["wall"]["median"]) == ("higher", 4)
    document = json.loads((project.results / "runs" / run.json["id"] / "measurements.json").read_text())
    assert document["hosts"][bench["host"]]["kernel"] == os.uname().release
    jsonschema.validate(document, json.loads((ROOT / "schemas/measurements.schema.json").read_text()))


def test_namesakes_get_series_of_their_own_whichever_are_run(project, stored):
    once = "defaults: {measure: {warmup: 0, repeat: 1}}\n"
    project.workflow(
        once + "steps: {b: {measure: {name: triad, aliases: [old], run: 'true'}}}", name="s.yaml"
    )
    project.workflow(
        once
        + """
steps:
  one: {uses: ./s.yaml}
  two: {uses: ./s.yaml}
  sizes: {matrix: {size: [1, 2]}, measure: {name: copy, run: "true"}}
"""
    )

    found = stored(project.run())

    assert list(found) == ["one/triad", "two/triad", "copy[size=1]", "copy[size=2]"]
    assert found["two/triad"]["aliases"] == ["two/old"]
    assert list(stored(project.run("two/b"))) == ["two/triad"]


def test_name_that_turns_out_to_be_taken_fails_the_second_and_spares_the_first(project, stored):
    project.workflow(r"""
        defaults: {measure: {repeat: 1, each: echo x, name: "${{ item }}"}}
        steps:
          first: {measure: {run: "true"}}
          second: {measure: {run: "true"}}
    """)

    run = project.run(status=1)

    assert run.statuses == {"first": "ran", "second": "failed"}
    assert "first has already measured a benchmark named 'x'" in run.stderr
    assert stored(run)["x"]["step"] == "first"


def test_mistakes_are_reported_at_their_keys_before_anything_runs(project):
    project.workflow("""
        steps:
          a: {measure: {run: x, repeat: {min: 5, max: 2}}}
          b: {measure: {run: x, pin: all}}
          c: {measure: {run: x, parse: gromac}}
          d: {measure: {run: x, parse: [gromacs, {regex: "a("}]}}
          e: {measure: {run: x, threshold: 3}}
    """)

    errors = project.run(status=2).json["errors"]

    parts = ["above its max", "not a list of CPUs", "no format 'gromac'", "is not valid", "not a threshold"]
    assert [error["line"] for error in errors] == [2, 3, 4, 5, 6]
    assert all(part in error["problem"] for part, error in zip(parts, errors, strict=True))
    project.workflow("steps: {a: {measure: {run: x, name: n}}, b: {measure: {run: x, name: n}}}")
    assert "a and b are both named 'n'" in project.flow("check", "flow.yaml", status=2).stderr


def test_time_out_keeps_the_items_that_were_done_and_fails_the_rest(project, stored):
    project.workflow("""
        steps:
          b:
            timeout: 4s
            measure: {each: echo -e '0\\n600\\n0.0', warmup: 0, repeat: 1, run: "sleep ${{ item }}"}
    """)

    found = stored(project.run(status=1))

    late = "timed out after 4 seconds"
    assert [(b["item"], b["error"]) for b in found.values()] == [("0", ""), ("600", late), ("0.0", late)]


def test_busy_machine_is_reported_once_and_recorded_with_each_benchmark(project, stored):
    project.workflow("""
        steps:
          b: {matrix: {n: [1, 2]}, measure: {warmup: 0, repeat: 1, run: sleep 0.6}}
    """)
    count = math.ceil(machine.busy_cpus()) + 1
    burners = [subprocess.Popen(["sh", "-c", "while :; do :; done"]) for _ in range(count)]
    try:
        run = project.run()
    finally:
        for burner in burners:
            burner.kill()
            burner.wait()

    assert run.stderr.count("other processes were busy") == 1
    assert all("other processes were busy" in " ".join(b["warnings"]) for b in stored(run).values())


def test_pin_confines_the_command(project, notes):
    last = max(os.sched_getaffinity(0))
    project.workflow(f"""
        {NOTES}
        steps:
          good:
            measure: {{pin: {last}, repeat: 1, run: 'grep Cpus_allowed_list /proc/self/status > "$NOTES"'}}
          bad: {{measure: {{pin: 9999, run: "true"}}}}
    """)

    run = project.run(status=1)

    assert notes.read_text().split()[1] == str(last)
    assert "CPU 9999 is not available" in run.stderr


def test_server_from_setup_lives_for_one_repeat(project, notes):
    project.workflow(f"""
        {NOTES}
        steps:
          bench:
            measure:
              warmup: 0
              repeat: 2
              setup: |
                for old in $(cat "$NOTES"); do test ! -e /proc/$old; done
                sleep 60 & echo $! | tee pid >> "$NOTES"
              run: kill -0 $(cat pid); setsid sleep 60 & echo $! >> "$NOTES"
              check: kill -0 $(cat pid)
    """)

    project.run()

    assert [gone(pid) for pid in notes.read_text().split()] == [True] * 4


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGKILL])
def test_ending_flow_ends_the_benchmark_and_keeps_earlier_results(project, notes, number):
    project.workflow(f"""
        {NOTES}
        steps:
          first: {{measure: {{repeat: 2, run: "true"}}}}
          second: {{needs: [first], measure: {{run: 'setsid sleep 60 & echo $! > "$NOTES"; wait'}}}}
    """)
    process = project.start("run", "flow.yaml")
    sleeper = wait_until(notes.read_text)

    process.send_signal(number)
    finish(process, status=None)

    wait_until(lambda: gone(sleeper), seconds=20)
    assert {
        found["benchmark"] for found in project.flow("show", "--json", status=None).json["measurements"]
    } == {"first"}


def test_secret_in_a_benchmarks_output_is_stored_nowhere(project):
    project.workflow(r"""
        steps:
          bench:
            secrets: [TOKEN]
            measure: {run: echo "took $TOKEN", parse: {regex: 'took (\S+)', unit: s}}
          named:
            secrets: [TOKEN]
            measure: {run: echo "$TOKEN=1", parse: {regex: '(?P<name>\S+)=(?P<value>\d)', unit: s}}
    """)

    run = project.run(status=1, env={"TOKEN": "hunter2hunter2"})

    files = [path.read_bytes() for path in project.results.rglob("*") if path.is_file()]
    assert "hunter2" not in run.output and not any(b"hunter2" in content for content in files)
