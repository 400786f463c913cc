"""A results folder that several users write, or whose parts lie elsewhere."""

import os
import shutil
import stat
import tempfile
from pathlib import Path

import pytest

from support import Project

WORKFLOW = """
    name: shared
    steps:
      tracer:
        lazy: true
        tracer:
          wrap: [bash, -c, 'echo "main 1" > "$0.out"; "$@"', "${{ capture.prefix }}"]
          files: {.out: folded}
      bench: {measure: {run: "true", warmup: 0, repeat: 1}}
      site: {run: 'mkdir ${{ out }}/d; id -u > ${{ out }}/d/user', publish: site}
      gate: {gate: {}}
      report: {report: {}}
    trace: {tracers: [tracer]}
    retention: {runs: {last: 2}, traces: {last: 1}}
"""
GROUP, FIRST, SECOND = 61000, 61001, 61002


def folder_modes(top):
    return {stat.S_IMODE(os.stat(folder).st_mode) & 0o777 for folder, _, _ in os.walk(top)}


@pytest.mark.parametrize(("mode", "expected"), [(0o2770, {0o770}), (0o755, {0o755, 0o700})])
def test_new_folders_are_open_to_those_who_may_write_the_results(project, mode, expected):
    project.workflow(WORKFLOW)
    project.results.mkdir()
    project.results.chmod(mode)

    done = project.run(umask=0o077)

    assert folder_modes(project.results) == expected
    assert stat.S_IMODE(done.step("site").log.stat().st_mode) == 0o600


@pytest.fixture
def common():
    """Unlike tmp_path, every user can reach it."""
    if os.geteuid():
        pytest.skip("only root can act as two users")
    with tempfile.TemporaryDirectory() as folder:
        os.chmod(folder, 0o755)
        yield Path(folder)


def run_as(common, user, umask):
    project = Project(common / str(user))
    project.workflow(WORKFLOW)
    os.chown(project.root.parent, user, user)
    identity = {"user": user, "group": user, "extra_groups": [GROUP], "umask": umask}
    return project.run("--results", common / "results", env={"HOME": str(project.root.parent)}, **identity)


@pytest.mark.root
@pytest.mark.parametrize(("first", "umask"), [(FIRST, 0o022), (FIRST, 0o077), (0, 0o022), (0, 0o077)])
def test_a_second_user_runs_gates_reports_and_publishes(common, first, umask):
    results = common / "results"
    results.mkdir()
    os.chown(results, *((0, GROUP) if first else (SECOND, SECOND)))
    results.chmod(0o2775 if first else 0o755)
    earlier = run_as(common, first, umask).json["id"]

    done = run_as(common, SECOND, 0o002)

    is_private = umask == 0o077
    left_out = f"cannot read {results}/runs/{earlier}/run.json: Permission denied; that run is left out"
    assert done.json["warnings"] == [left_out] * is_private
    assert done.stderr.count("warning:") == is_private
    assert done.json["gate"]["baseline_runs"] == [earlier] * (not is_private)
    assert os.listdir(results / "published") == ["site"]
    assert (results / "published/site/d/user").read_text() == f"{SECOND}\n"
    assert (results / "report/data/runs" / done.json["id"]).exists()


def test_published_may_be_a_link_to_another_disk(project):
    project.workflow(
        "params: {n: 1}\nsteps: {site: {run: 'echo ${{ params.n }} > ${{ out }}/n', publish: site}}"
    )
    if not os.access("/dev/shm", os.W_OK) or os.stat("/dev/shm").st_dev == project.root.stat().st_dev:
        pytest.skip("/dev/shm is no second disk")
    with tempfile.TemporaryDirectory(dir="/dev/shm") as elsewhere:
        project.results.mkdir()
        (project.results / "published").symlink_to(elsewhere)
        Path(elsewhere, "mine").write_text("")

        project.run()
        project.run("-pn=2")

        assert sorted(os.listdir(elsewhere)) == ["mine", "site"]
        assert Path(elsewhere, "site/n").read_text() == "2\n"


def test_the_report_removes_only_its_own_files(project):
    project.workflow(WORKFLOW)
    gone, other = (project.run("--label", label).json["id"] for label in "ab")
    data = project.results / "report/data"
    folders = [data / "runs", data / "history", data / "runs" / gone, *(data / "history").iterdir()]
    foreign = [folder / name for folder in folders for name in ("mine.csv", "mine.js", "old/run.js")]
    for path in foreign:
        path.parent.mkdir(exist_ok=True)
        path.write_text("mine")
    shutil.copytree(data / "runs" / other, data / "runs/backup")
    shutil.rmtree(project.results / "runs" / gone)

    project.flow("report")

    assert all(path.exists() for path in [*foreign, data / "runs/backup/run.js"])
    assert sorted(os.listdir(data / "runs" / gone)) == ["mine.csv", "mine.js", "old"]
