"""What killed commands leave is collected in the end, and nothing that flow did not make."""

import fcntl
import os
import resource
import time
from contextlib import contextmanager

import pytest

from engine.results.folder import Results
from engine.results.records import RunRecord
from support import finish, wait_until

TRACED = """
    params: {pause: 0}
    steps:
      t:
        lazy: true
        tracer:
          files: {.out: raw}
          finish: echo x > ${{ capture.prefix }}.out
      u:
        lazy: true
        tracer:
          files: {.out: raw}
          finish: echo x > ${{ capture.prefix }}.out; sleep ${{ params.pause }}
      bench: {measure: {run: "true"}}
    trace: {mode: exclusive, tracers: [t, u]}
    retention: {traces: {last: 1}}
"""

as_a_user = pytest.mark.skipif(os.geteuid() == 0, reason="root may remove anything")


def age(folder, days):
    then = time.time() - days * 86400
    for path in folder.rglob("*"):
        os.utime(path, (then, then), follow_symlinks=False)


@contextmanager
def read_only(folder):
    folder.chmod(0o555)
    try:
        yield
    finally:
        folder.chmod(0o755)


def existing(project, names):
    return [name for name in names if (project.results / name).exists()]


def test_the_traces_of_a_killed_run_follow_the_policy_also_in_a_linked_folder(project):
    project.workflow(TRACED)
    mine = project.write("disk/20200101_000000_default.1.t.out", "mine")
    (project.results / "traces").mkdir(parents=True)
    (project.results / "traces/bench").symlink_to(mine.parent)
    process = project.start("run", "flow.yaml", "-p", "pause=600")
    try:
        wait_until(lambda: [*mine.parent.glob("*.u.out")])
        age(project.root, 9)
        being_written = set(mine.parent.iterdir())
        project.flow("gc")
        assert set(mine.parent.iterdir()) == being_written
    finally:
        process.kill()
        finish(process, None)

    run = project.run().json

    listed = {name.rpartition("/")[2] for capture in run["captures"] for name in capture["files"]}
    assert set(os.listdir(mine.parent)) == {mine.name, *listed}
    assert not (project.results / "runs" / run["id"] / ".captures").exists()


def test_linked_runs_and_traces_are_pruned_and_a_linked_logs_folder_loses_only_its_link(project, past):
    project.workflow("steps: {s: {run: 'true'}}\nretention: {runs: {last: 1}}")
    project.results.mkdir()
    for name in ("runs", "traces"):
        (project.root / name).mkdir()
        (project.results / name).symlink_to(project.root / name)
    old, new = past.add(2, traces=["a"]), past.add(1, traces=["a"])
    logs = past.results.run_folder(old) / "logs"
    logs.symlink_to(logs.rename(project.root / "logs"))

    project.flow("gc", "flow.yaml")

    assert (past.runs(), past.traced("a")) == ({new}, {new})
    assert (project.root / "logs/step.log").exists()


def test_leftovers_go_once_they_are_old_and_the_files_of_users_stay(project, past):
    project.workflow("steps: {s: {run: 'true'}}")
    run = past.add(9)
    leftovers = [
        f"runs/{run}/.run.json.0123abcd.tmp",
        "runs/20200101_000000_abcdef/.running",
        ".index/.runs.0123abcd.tmp",
        "report/data/runs/x/.run.js.0123abcd.tmp",
        "packages/.list.json.0123abcd.tmp",
        ".pulling-ab_d1234/runs/x/run.json",
        "published/.publishing-0123abcd/file",
        "traces/a/.20200102_000000_default.7.perf.claim",
        "traces/a/20200102_000000_default.7.perf.data",
    ]
    others = [
        "runs/20200103_000000_abcdef/events.jsonl",
        "runs/notes/.running",
        "runs/.trash/mine",
        "traces/a/20200102_000000_default.8.perf.data",
        "report/.notes.tmp",
        "published/site/.page.0123abcd.tmp",
        "bisections/mine/notes",
        ".publishing/lock",
    ]
    for name in leftovers + others:
        project.write(f"results/{name}", "text")
    project.flow("gc")
    assert existing(project, leftovers) == leftovers

    age(project.results, 2)
    with open(project.results / ".publishing/lock") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        project.run()
    assert existing(project, leftovers) == ["published/.publishing-0123abcd/file"]

    project.flow("gc")
    assert existing(project, leftovers + others) == others


def test_a_killed_bisection_loses_its_sample_and_later_its_rounds(project, past):
    unfinished, finished = (f"bisections/{digit * 12}/bisection.json" for digit in "01")
    project.write(f"results/{unfinished}", '{"finished": false}')
    project.write(f"results/{finished}", '{"finished": true}')
    samples = Results(project.results, (project.results / unfinished).with_name("runs"))
    for run_id, status in (("20200101_000000_aaaaaa", "failed"), ("20200101_000000_bbbbbb", "running")):
        samples.save(RunRecord(id=run_id, workflow="flow", timestamp="2020-01-01T00:00:00Z", status=status))

    age(project.results, 2)
    project.flow("gc")
    assert os.listdir(samples.runs) == ["20200101_000000_aaaaaa"]

    age(project.results, 31)
    project.flow("gc")
    assert existing(project, [unfinished, finished]) == [finished]


def test_a_run_stays_while_it_holds_a_file_of_the_user(project, past):
    project.workflow("steps: {s: {run: 'true'}}\nretention: {runs: {last: 1}, logs: {last: 1}}")
    noted, among_logs, _, new = (past.add(days) for days in (4, 3, 2, 1))
    project.write(f"results/runs/{noted}/notes.txt", "mine")
    project.write(f"results/runs/{among_logs}/logs/notes.txt", "mine")

    assert "it holds notes.txt, which flow did not write" in project.flow("gc", "flow.yaml", "-n").stdout
    project.flow("gc", "flow.yaml")

    assert (past.runs(), past.with_logs()) == ({noted, among_logs, new}, {among_logs, new})


def test_in_a_cache_that_is_someone_elses_folder_all_of_flows_files_go_and_no_other(project):
    folders = "entries records keys logs scratch trash work locks leases memory mirrors downloads packages"
    theirs = {
        project.write(project.home / "v1" / folder / name, "mine")
        for folder in folders.split()
        for name in ("notes", ".hidden", "2024/data.csv")
    }
    project.workflow("steps: {a: {run: 'echo a | tee ${{ work }}/a'}, b: {needs: [a], run: 'false'}}")
    project.run(status=1)
    age(project.home, 40)

    project.flow("gc")
    project.flow("cache", "clear")

    left = {path for path in project.home.glob("v1/*/**/*") if path.is_symlink() or path.is_file()}
    assert {path for path in left if path.name not in (".guard", "flow")} == theirs


def test_a_pin_on_a_full_disk_holds_and_says_so(project, past):
    run = past.add(1)

    said = project.flow("pin", preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (0, 0)))

    assert (said.stdout, past.results.is_pinned(run)) == (f"pinned {run}\n", True)


@as_a_user
def test_a_run_that_cannot_be_removed_whole_stays_whole_and_is_one_warning(project, past):
    project.workflow("steps: {s: {run: 'true'}}\nretention: {runs: {last: 1}}")
    stuck = [past.add(days, traces=["a", "closed"]) for days in (4, 3)]
    _, new = past.add(2, traces=["a"]), past.add(1, traces=["a"])

    with read_only(project.results / "traces/closed"):
        said = project.flow("gc", "flow.yaml").stderr

    assert past.runs() == past.with_logs() == past.traced("a") == {*stuck, new}
    assert said.count("\n") == 1
    assert "Permission denied, and 1 more" in said


@as_a_user
def test_an_entry_that_cannot_be_removed_whole_stays_a_hit(project):
    project.workflow("steps: {s: {run: 'echo made'}}")
    project.run()

    with read_only(project.home / "v1/entries"):
        assert "Permission denied" in project.flow("gc", "--max-size", "0").stderr

    assert project.run().ran == set()


@as_a_user
def test_a_run_with_a_file_that_cannot_be_read_stays(project, past):
    project.workflow("steps: {s: {run: 'true'}}\nretention: {runs: {last: 1}}")
    runs = [past.add(days) for days in (2, 1)]
    project.write(f"results/runs/{runs[0]}/measurements.json", "{}").chmod(0)

    project.flow("gc", "flow.yaml")

    assert past.runs() == set(runs)
