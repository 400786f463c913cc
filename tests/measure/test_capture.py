"""Traced runs, with tracers written in the workflow."""

import json
import re

import pytest
import zstandard

from engine.results.folder import Results
from engine.trace.capture import COMPRESS_FROM
from engine.trace.summary import load_summary

WORKFLOW = r"""
env: {NOTES: "${{ env.NOTES }}"}
params: {then: "true"}
steps:
  stacks:
    lazy: true
    tracer:
      wrap:
        - sh
        - -c
        - 'echo "main;$TRACED_BY 7" > "$0.out"; : > "$0.empty"; "$@"; exit 0'
        - ${{ capture.prefix }}
      env: {TRACED_BY: "${{ options.frame | default('work') }}"}
      files: {.out: folded}
      finish: cp ${{ capture.stdout }} ${{ capture.prefix }}.txt
  silent:
    lazy: true
    tracer: {env: {TRACED_BY: silent}, files: {.out: chrome}}
  eventless:
    lazy: true
    tracer: {files: {.out: chrome}, finish: "echo '[]' > ${{ capture.prefix }}.out"}
  refusing:
    lazy: true
    tracer: {files: {.out: raw}, finish: "echo x > ${{ capture.prefix }}.out; echo unusable; exit 1"}
  lazy-wrapper:
    lazy: true
    tracer: {wrap: "true", files: {.out: raw}}
  absent: {lazy: true, tracer: {wrap: no-such-tracer -x, files: {.out: raw}}}
  build: {lazy: true, run: exit 1}
  unbuilt:
    lazy: true
    tracer: {wrap: "${{ steps.build.out }}/trace", files: {.out: raw}}
  bench:
    measure:
      warmup: 0
      repeat: 2
      setup: echo "setup:${TRACED_BY-}" >> "$NOTES"
      run: |
        echo "${{ traced }}:${TRACED_BY-}" >> "$NOTES"
        echo ${{ 30 if traced else 10 }} ms
        ${{ (params.then if traced else 'true') | raw }}
      parse: {regex: '(?P<value>\d+) (?P<unit>ms)'}
      trace: {stacks: {frame: hot}}
  shy: {measure: {repeat: 1, traceable: false, run: "true"}}
  choosy: {measure: {repeat: 1, trace: {stacks: false}, run: "true"}}
"""


def captures(project, run):
    return Results(project.results).load(run.json["id"]).captures


def test_inclusive_adds_one_traced_run_after_the_measured_ones(project, notes, stored):
    project.workflow(WORKFLOW)

    run = project.run("--tracers", "stacks", "--label", "night", "--timestamp", "2026-03-04T05:06:07Z")

    assert notes.read_text().split() == ["setup:", "false:", "setup:", "false:", "setup:", "true:hot"]
    assert stored(run)["bench"]["metrics"]["value"]["samples"] == [10, 10]
    (capture,) = captures(project, run)
    names = {re.sub(r"\.\d+\.", ".PID.", name): kind for name, kind in capture.files.items()}
    stem = "traces/bench/20260304_050607_night.PID.stacks"
    assert names == {f"{stem}.out": "folded", f"{stem}.txt": "raw"}
    assert {str(path.relative_to(project.results)) for path in project.results.glob("traces/*/*")} == set(
        capture.files
    )
    assert capture.overhead == 3
    summary = load_summary(Results(project.results), run.json["id"], capture)
    assert {row.name for row in summary.rows} == {"main", "hot"}


def test_exclusive_only_traces_and_off_only_measures(project, notes):
    project.workflow(WORKFLOW + "trace: {mode: inclusive, tracers: [stacks]}")

    exclusive = project.run("bench", "--trace", "exclusive")
    assert (notes.read_text().split(), exclusive.json["measurements"]) == (["setup:", "true:hot"], [])
    assert len(captures(project, exclusive)) == 1
    assert captures(project, project.run("--trace", "off")) == []


@pytest.mark.parametrize(
    ("tracer", "then", "message"),
    [
        ("stacks", "kill -ABRT $$", "SIGABRT"),
        ("lazy-wrapper", "true", "never ran"),
        ("silent", "true", "the trace is empty"),
        ("eventless", "true", "the trace is empty"),
        ("refusing", "true", "unusable"),
        ("absent", "true", "no-such-tracer is not on the tracer's PATH"),
        ("unbuilt", "true", "the tracer is not ready: build did not succeed"),
    ],
)
def test_failed_capture_fails_the_step_and_the_measurements_survive(
    project, notes, stored, tracer, then, message
):
    project.workflow(WORKFLOW)

    run = project.run("bench", "--tracers", tracer, "-p", f"then={then}", status=1)

    assert message in run.stderr
    bench = stored(run)["bench"]
    assert (bench["error"], bench["metrics"]["value"]["median"]) == ("", 10)
    listed = {name for capture in captures(project, run) for name in capture.files}
    assert listed == {str(path.relative_to(project.results)) for path in project.results.glob("traces/*/*")}


def test_one_tracers_failure_does_not_stop_the_next(project, notes):
    project.workflow(WORKFLOW)

    run = project.run("bench", "--tracers", "silent,stacks", status=1)

    assert [capture.tracer for capture in captures(project, run) if capture.summary] == ["stacks"]
    assert notes.read_text().split()[-3:] == ["true:silent", "setup:", "true:hot"]


def test_namesakes_never_share_a_file(project):
    project.workflow("""
        steps:
          t:
            lazy: true
            tracer: {files: {.out: raw}, finish: "cp ${{ capture.stdout }} ${{ capture.prefix }}.out"}
          bench:
            matrix: {size: [1, 2, 3]}
            measure: {name: copy, series: {size: "${{ matrix.size }}"}, run: "echo ${{ matrix.size }}"}
    """)

    project.run("--trace", "exclusive", "--tracers", "t")

    assert sorted(path.read_text() for path in project.results.glob("traces/copy/*")) == ["1\n", "2\n", "3\n"]


@pytest.mark.parametrize("direct", [False, True])
def test_wrapper_has_its_steps_environment_and_the_benchmark_keeps_its_own(project, direct):
    script = '#!/bin/sh\nout=$1; shift; echo "$WHOSE $OWN $ACTIVE ${1##*/}" > "$out"; exec "$@"'
    project.write("bin/wrapper", script, executable=True)
    project.write("bin/uname", "#!/bin/sh\necho impostor", executable=True)
    project.workflow(r"""
        params: {direct: false}
        env: {WHOSE: workflow}
        steps:
          kit: {lazy: true, exports: export ACTIVE=kit}
          t:
            lazy: true
            tools: [bin/wrapper]
            activate: [kit]
            env: {OWN: tracer}
            tracer:
              wrap: wrapper ${{ capture.prefix }}.out
              direct: ${{ params.direct }}
              files: {.out: raw}
              finish: echo "$(uname) $(cat ${{ capture.stdout }})" >> ${{ capture.prefix }}.out
          bench: {env: {WHOSE: benchmark}, measure: {run: uname}}
    """)

    project.run("--trace", "exclusive", "--tracers", "t", "-p", f"direct={direct}")

    (file,) = project.results.glob("traces/bench/*")
    started = "uname" if direct else "sh"
    assert file.read_text().splitlines() == [f"benchmark tracer kit {started}", "impostor Linux"]


def test_mistakes_about_tracers_show_before_anything_runs(project):
    project.workflow("""
        steps:
          t: {lazy: true, tracer: {files: {.out: crome}}}
          a: {measure: {run: x, trace: {xtpi: {}}}}
          b: {measure: {run: x, trace: {xpti: {veiw: json}}}}
          c: {measure: {run: x, trace: {flamegraph: {rate: often}}}}
        trace: {tracers: [t]}
    """)

    errors = {
        error["line"]: f"{error['problem']} {error['hint']}" for error in project.run(status=2).json["errors"]
    }

    expected = {2: "mean 'chrome'", 3: "mean 'xpti'", 4: "mean 'view'", 5: "a whole number"}
    assert errors.keys() == expected.keys() and all(expected[line] in errors[line] for line in errors)


def test_variants_are_traced_apart_and_secrets_are_masked(project):
    project.workflow("""
        steps:
          t:
            lazy: true
            tracer: {files: {.out: raw}, finish: "cp ${{ capture.stdout }} ${{ capture.prefix }}.out"}
          b:
            matrix: {v: [old, new]}
            secrets: [TOKEN]
            measure: {name: n, compare: v, repeat: 1, run: "echo ${{ matrix.v }} $TOKEN"}
    """)

    project.run("--tracers", "t", env={"TOKEN": "hunter2hunter2"})

    found = {path.parent.name: path.read_text() for path in project.results.glob("traces/*/*")}
    assert found == {"n[v=old]": "old ***\n", "n[v=new]": "new ***\n"}


def test_large_capture_is_compressed(project):
    event = {"name": "call", "ph": "X", "ts": 0, "dur": 5, "pid": 1, "tid": 1, "args": {"a": "x" * 100_000}}
    trace = project.write("big.json", json.dumps([event] * (COMPRESS_FROM // 100_000)))
    project.workflow(f"""
        steps:
          t:
            lazy: true
            tracer: {{files: {{.out: chrome}}, finish: "cp {trace} ${{{{ capture.prefix }}}}.out"}}
          bench: {{measure: {{repeat: 1, run: "true"}}}}
    """)

    (capture,) = captures(project, project.run("--tracers", "t"))

    (file,) = project.results.glob("traces/bench/*")
    assert capture.files == {str(file.relative_to(project.results)): "chrome"} and file.name.endswith(
        ".out.zst"
    )
    assert capture.overhead > 0
    with zstandard.open(file) as unpacked:
        assert unpacked.read() == trace.read_bytes()
