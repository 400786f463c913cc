"""What flow does in its own process ends on a signal or a time-out, as a step's processes do."""

import fcntl
import signal
from contextlib import contextmanager

import pytest

from engine.errors import Cancelled
from engine.execute.scratch import copy_writable
from engine.report import dashboard
from engine.results.folder import Results
from engine.store.digests import digest_file
from engine.trace.readers import summarize
from support import finish, wait_until

REPORTED = """
    params: {limit: 1h}
    steps:
      bench: {measure: {run: "true", warmup: 0, repeat: 1}}
      report: {report: {}, timeout: "${{ params.limit }}"}
"""


@contextmanager
def held(lock):
    """As another flow would, for as long as it likes."""
    lock.parent.mkdir(parents=True, exist_ok=True)
    with lock.open("a") as file:
        fcntl.flock(file, fcntl.LOCK_EX)
        yield


def stop_after(checks):
    left = iter(range(checks))

    def check_stopped():
        if next(left, None) is None:
            raise Cancelled

    return check_stopped


def test_a_signal_or_its_timeout_ends_the_report(project):
    project.workflow(REPORTED)
    with held(project.results / "report/.lock"):
        run = project.start("run", "flow.yaml", "--json")
        wait_until(lambda: list(project.results.glob("runs/*/report.md")))
        run.send_signal(signal.SIGINT)

        assert finish(run, 130).statuses == {"bench": "ran", "report": "cancelled"}
        assert "timed out" in project.run("-plimit=0.2s", status=1).step("report").error


def test_its_timeout_ends_the_gate(project):
    project.workflow("steps: {gate: {gate: {}, timeout: 0.001s}}")

    assert "timed out" in project.run(status=1).step("gate").error
    assert not list(project.results.glob("runs/*/gate.json"))


def test_a_signal_ends_the_dashboards_refresh(project):
    project.workflow("""
        steps:
          report: {report: {}}
          later: {needs: [report], dir: ., run: "touch started; until [ -e go ]; do sleep 0.02; done"}
    """)
    run = project.start("run", "flow.yaml", "--json")
    wait_until((project.root / "started").exists)
    with held(project.results / "report/.lock"):
        run.send_signal(signal.SIGTERM)

        assert "`flow report` updates it" in finish(run, 143).stderr


def test_a_stop_at_any_point_leaves_a_history_whose_files_agree(project):
    project.workflow(REPORTED)
    project.run()
    project.run("bench")
    results, data = Results(project.results), project.results / "report/data"

    def history():
        return {path: path.read_bytes() for path in [data / "runs.js", *data.glob("history/*/*")]}

    before, seen = history(), []
    for checks in range(1000):
        try:
            dashboard.write(results.stopped_by(stop_after(checks)))
            break
        except Cancelled:
            seen.append(history())

    only_unlisted = history() | {data / "runs.js": before[data / "runs.js"]}
    assert history() != before and len(seen) > 10
    assert all(state in (before, only_unlisted) for state in seen)


def test_a_stopped_publication_leaves_the_earlier_one(project):
    project.workflow(
        "params: {n: 1}\nsteps: {site: {run: 'echo ${{ params.n }} > ${{ out }}/n', publish: s}}"
    )
    project.run()
    with held(project.results / ".publishing/lock"):
        run = project.start("run", "flow.yaml", "-pn=2", "--json")
        wait_until(lambda: len(list(project.home.glob("*/records/[!.]*"))) == 2)
        run.send_signal(signal.SIGINT)

        assert finish(run, 130).statuses == {"site": "cancelled"}
    assert [path.read_text() for path in project.results.glob("published/*/n")] == ["1\n"]


@pytest.mark.parametrize(
    "work",
    [
        lambda file, check: digest_file(str(file), file.stat().st_size, None, check),
        lambda file, check: copy_writable(str(file), f"{file}.copy", check),
        lambda file, check: summarize({file: "folded"}, check_stopped=check),
    ],
    ids=["hashing", "copying", "summarising"],
)
def test_work_on_one_large_file_stops_within_it(tmp_path, work):
    file = tmp_path / "large"
    file.write_bytes(b"main;work 1\n" * 3_000_000)

    with pytest.raises(Cancelled):
        work(file, stop_after(2))
