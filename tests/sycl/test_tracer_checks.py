"""A tracer's `check`, optional tracers, and a host that refuses perf."""

import ctypes
import os
import shutil
import struct
import textwrap

import pytest

from engine import host

WORKFLOW = """
    params: {verdict: "true", mode: inclusive, where: optional}
    steps:
      kit: {lazy: true, run: "true", exports: "export KIT=1"}
      spy:
        lazy: true
        activate: [kit]
        tracer:
          check: |
            echo ${{ options.depth | default(1) }} >> ${{ env.PWD }}/tries
            echo flag=--found > "$FLOW_VALUES"
            echo noise; echo 'Ask for the key.'
            ${{ params.verdict | raw }}
          finish: echo ${{ checked.flag }} > ${{ capture.prefix }}.out
          files: {.out: raw}
      build: {run: "touch ${{ env.PWD }}/built"}
      bench:
        needs: [build]
        matrix: {n: [1, 2, 3]}
        measure:
          run: "true"
          warmup: 0
          repeat: 1
          trace: {spy: "${{ {'depth': 2} if matrix.n == 3 else {} }}"}
      report: {report: {}}
    trace:
      mode: ${{ params.mode }}
      tracers: ${{ ['spy'] if params.where == 'tracers' else [] }}
      optional: [spy]
"""
NEEDS_THE_KIT = '[ -n "${KIT-}" ] || exit 127; '

needs_perf = pytest.mark.skipif(
    not (host.allows_perf_events() and shutil.which("perf")), reason="this host has no perf, or refuses it"
)


def tries(project):
    return (project.root / "tries").read_text().split()


def test_a_check_runs_once_for_each_set_of_options_and_hands_on_its_values(project):
    project.workflow(WORKFLOW)
    project.flow("check", "flow.yaml")
    project.flow("run", "flow.yaml", "build")
    assert not (project.root / "tries").exists()

    run = project.flow("run", "flow.yaml")

    assert tries(project) == ["1", "2"]
    assert [path.read_text() for path in project.results.glob("traces/*/*.out")] == ["--found\n"] * 3
    assert "not traced" not in run.output


@pytest.mark.parametrize("verdict", ["false", NEEDS_THE_KIT + "false"])
def test_an_optional_tracer_that_cannot_work_costs_one_warning(project, verdict):
    project.workflow(WORKFLOW)

    run = project.flow("run", "flow.yaml", f"-pverdict={verdict}")

    assert run.output.count("Ask for the key.") == 1
    assert "warning: not traced by spy: Ask for the key.\n" in run.stderr
    assert "; not traced by spy (run " in run.stdout
    assert "passed: not traced by spy\n" in (project.results / "report/report.md").read_text()
    assert ("ran     kit" in run.stdout) == (verdict != "false")


@pytest.mark.parametrize("asked", ["--tracers=spy", "-pwhere=tracers", "-pmode=exclusive"])
def test_a_tracer_that_was_asked_for_is_refused_before_any_build(project, asked):
    project.workflow(WORKFLOW)

    refused = project.flow("run", "flow.yaml", "-pverdict=false", asked, status=2)

    assert "spy cannot trace on this host: Ask for the key." in refused.stderr
    assert not (project.root / "built").exists()


def test_a_check_that_has_to_wait_fails_the_benchmarks_and_keeps_their_measurements(project):
    project.workflow(WORKFLOW)

    run = project.run(f"-pverdict={NEEDS_THE_KIT}false", "--tracers=spy", status=1)

    assert run.step("bench[n=2]").error == "under spy: it cannot trace on this host: Ask for the key."
    assert len({found["benchmark"] for found in run.json["measurements"]}) == 3


def test_leaving_out_a_tracer_does_not_stop_a_step_whose_name_starts_like_it(project):
    project.workflow(WORKFLOW.replace("bench:", "spyglass:"))

    run = project.run("-pverdict=false", "--log-format=json")

    assert [(event["tracer"], event["status"]) for event in run.logged("tracer checked")] == [("spy", 1)]
    assert run.json["warnings"] == ["not traced by spy: Ask for the key."]
    assert "spyglass[n=1]" in run.ran


@pytest.mark.parametrize(
    ("arguments", "status"),
    [([], 0), (["--tracers=spy"], 1), (["-pmode=exclusive"], 1), (["bench", "kit"], 1)],
)
def test_a_failed_step_that_only_an_optional_tracer_needs_fails_no_run(project, arguments, status):
    project.workflow(WORKFLOW.replace('run: "true", exports', 'run: "false", exports'))

    run = project.run(*arguments, status=status)

    assert run.statuses["kit"] == "failed"
    assert not run.json["captures"]


def test_an_optional_tracer_whose_tool_is_missing_is_left_out(project):
    project.workflow(WORKFLOW.replace("activate: [kit]", "tools: [no-such-tracer]"))

    warnings = project.run().json["warnings"]

    assert warnings[0].startswith("not traced by spy: the tool 'no-such-tracer' is not on PATH")


PERF_WORKFLOW = """
    params: {call_graph: fp}
    steps:
      busy:
        measure:
          run: dd if=/dev/zero of=/dev/null bs=64 count=400000
          warmup: 0
          repeat: 1
          trace: {flamegraph: {call_graph: "${{ params.call_graph }}"}}
    trace: {optional: [flamegraph]}
"""


def deny_perf_events():
    """A seccomp filter like a container's, for this process and its children."""
    call = {"x86_64": 298, "aarch64": 241}[os.uname().machine]
    load_call, if_equal, answer, eperm, allow = 0x20, 0x15, 0x06, 0x50001, 0x7FFF0000
    rules = [(load_call, 0, 0, 0), (if_equal, 0, 1, call), (answer, 0, 0, eperm), (answer, 0, 0, allow)]
    code = ctypes.create_string_buffer(b"".join(struct.pack("HBBI", *rule) for rule in rules))
    prctl, no_new_privileges, seccomp = ctypes.CDLL(None).prctl, 38, 22
    assert prctl(no_new_privileges, 1, 0, 0, 0) == 0
    assert prctl(seccomp, 2, struct.pack("HP", len(rules), ctypes.addressof(code)), 0, 0) == 0


@pytest.fixture(params=["seccomp", "record fails"])
def refusing(request, project):
    """Options that start flow on a host where perf cannot record."""
    if request.param == "seccomp":
        return {"preexec_fn": deny_perf_events}
    script = """\
        #!/bin/sh
        [ "$1" = --version ] || { printf 'Error:\\nNot today.\\nMore words.\\n' >&2; exit 255; }
    """
    perf = project.write("bin/perf", textwrap.dedent(script), executable=True)
    return {"env": {"PATH": f"{perf.parent}:{os.environ['PATH']}"}}


def test_a_host_that_refuses_perf_is_told_the_remedy(project, refusing):
    project.workflow(PERF_WORKFLOW)

    run = project.run(**refusing)
    refused = project.flow("run", "flow:nightly", "--tracers", "flamegraph,perf-stat", status=2, **refusing)
    checks = project.flow("doctor", "--json", **refusing).json["checks"]

    assert run.ran == {"busy"}
    [warning] = [line for line in run.json["warnings"] if line.startswith("not traced by flamegraph: ")]
    assert "perf_event_paranoid" in warning
    assert "PERFMON" in refused.stderr
    assert len(list(project.results.glob("runs/2*"))) == 1
    [flamegraph] = [check for check in checks if check["name"] == "flamegraph tracer"]
    assert flamegraph["ok"] is False
    assert warning.endswith(flamegraph["remedy"])


@needs_perf
@pytest.mark.parametrize("call_graph", ["fp", "dwarf"])
def test_a_flame_graph_has_the_kernels_stacks_where_they_are_allowed(project, call_graph):
    project.workflow(PERF_WORKFLOW)

    project.run(f"-pcall_graph={call_graph}", "--tracers=flamegraph")

    [samples] = project.results.glob("traces/*/*.out")
    frames = [line.split()[0] for line in samples.read_text().splitlines() if line.startswith("\t")]
    in_kernel = sum(frame.startswith("ffff") and frame != "f" * 16 for frame in frames)
    assert frames
    if host.sysctl("kernel.perf_event_paranoid") <= 1 or os.geteuid() == 0:
        assert in_kernel > samples.read_text().count("\n\n")


def test_select_finds_an_event_that_perf_has_limited_to_user_space(project):
    counts = [
        "5,,cycles:u,1,100.00,,",
        "6,,cpu/slots/u,1,100.00,,",
        "7,,faults,1,100.00,,",
        "8,,faults:u,1,100.00,,",
    ]
    project.workflow(
        """
        steps:
          count:
            inputs: [counts]
            measure:
              run: cat counts
              repeat: 1
              parse: {format: perf-stat, select: [cycles, cpu/slots/, faults]}
        """,
        files={"counts": "\n".join(counts)},
    )

    parsed = {
        found["metric"]: found["median"] for found in project.run().json["measurements"] if found["parsed"]
    }

    assert parsed == {"cycles:u": 5, "cpu/slots/u": 6, "faults": 7}
