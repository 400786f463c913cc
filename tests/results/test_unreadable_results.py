"""Results that this user may not read or write, as another user's are."""

import json
import os
import shutil

import pytest

from support import ROOT

pytestmark = pytest.mark.skipif(os.geteuid() == 0, reason="root may read and write anything")

RELEASED = ROOT / "tests/storage/released/0.1"
OLDEST, *_, REGRESSED, NEWEST = sorted(path.name for path in (RELEASED / "runs").iterdir())
NAME = json.loads((RELEASED / "runs" / NEWEST / "run.json").read_text())["workflow"]
WORKFLOW = f"""
    name: {NAME}
    steps:
      bench: {{measure: {{run: "true", warmup: 0, repeat: 1}}}}
      site: {{run: 'mkdir ${{{{ out }}}}/d; echo new > ${{{{ out }}}}/d/f', publish: site}}
      gate: {{gate: {{}}}}
      report: {{report: {{}}}}
    retention: {{runs: {{last: 100}}, traces: {{last: 100}}}}
"""


@pytest.fixture
def runs(project):
    shutil.copytree(RELEASED, project.results)
    project.workflow(WORKFLOW)
    return project.results / "runs"


@pytest.fixture
def deny():
    """Takes permissions away until `restore`, or the end of the test."""
    modes = {}

    def deny(path, mode=0):
        modes[path] = path.stat().st_mode
        path.chmod(mode)

    def restore():
        while modes:
            path, mode = modes.popitem()
            if path.exists():
                path.chmod(mode)

    deny.restore = restore
    yield deny
    restore()


def warnings(done):
    return [line for line in done.output.splitlines() if line.startswith("warning:")]


def dashboard(project):
    data = project.results / "report/data"
    return {path: path.read_bytes() for path in data.glob("*/*/*.js")}


def test_every_command_warns_once_of_an_unreadable_run(project, runs, deny, tmp_path):
    deny(runs / OLDEST)

    for command in (
        "runs",
        "show --json",
        "report",
        "gc",
        "compare latest~1 latest",
        "export csv --all",
        "accept latest solve",
        "repro latest -o recipe",
        "run flow.yaml",
    ):
        (warning,) = warnings(project.flow(*command.split()))
        assert f"cannot read {runs / OLDEST}/run.json: Permission denied" in warning, command

    pushed = project.flow("results", "push", tmp_path / "store", status=1)
    assert (len(warnings(pushed)), pushed.stdout) == (1, "Pushed 6 runs, 2 acceptances.\n")
    named = project.flow("show", OLDEST[-6:], status=2)
    assert named.stderr == f"flow: cannot read {runs / OLDEST}/run.json: Permission denied\n"


@pytest.mark.parametrize("name", ["run.json", "measurements.json", "gate.json", "accepted-*.json"])
def test_an_unreadable_file_costs_only_its_run_though_the_indexes_know_it(project, runs, deny, name):
    project.flow("report")
    deny(next((runs / NEWEST).glob(name)))

    done = project.run()

    (warning,) = done.json["warnings"]
    assert warning.startswith(f"cannot read {runs / NEWEST}") and len(warnings(done)) == 1
    assert done.json["gate"]["notes"][-1] == f"run {NEWEST} cannot be read, and is left out of the history"
    assert not (project.results / "report/data/runs" / NEWEST).exists()


def test_the_readable_parts_of_a_run_are_shown_and_the_other_runs_exported(project, runs, deny):
    deny(runs / NEWEST / "measurements.json")

    shown, exported = project.flow("show", "--json"), project.flow("export", "csv", "--all")

    assert (shown.json["id"], shown.json["measurements"], len(warnings(shown))) == (NEWEST, [], 1)
    assert OLDEST in exported.stdout and NEWEST not in exported.stdout and len(warnings(exported)) == 1


def test_nothing_derived_remembers_what_could_not_be_read(project, runs, deny):
    project.flow("report")
    whole = dashboard(project)
    shutil.rmtree(project.results / "report")
    shutil.rmtree(project.results / ".index")
    deny(runs / OLDEST)
    deny(next((runs / REGRESSED / "summaries").iterdir()))
    deny(next((runs / NEWEST).glob("accepted-*")))
    assert len(warnings(project.flow("report"))) == 3
    assert dashboard(project) != whole

    deny.restore()

    assert not warnings(project.flow("report"))
    assert dashboard(project) == whole


@pytest.mark.parametrize("name", ["events.jsonl", "measurements"])
def test_a_killed_run_is_not_taken_for_empty_where_its_parts_are_unreadable(project, runs, deny, name):
    folder = runs / NEWEST
    record = json.loads((folder / "run.json").read_text()) | {"status": "running", "steps": []}
    (folder / "run.json").write_text(json.dumps(record))
    (folder / "measurements").mkdir()
    (folder / "measurements.json").rename(folder / "measurements/solve.json")
    deny(folder / name)

    (warning,) = warnings(project.flow("export", "csv", "--all"))

    assert f"cannot read {folder / name}" in warning


def test_many_unreadable_runs_share_one_warning(project, runs, deny):
    for folder in sorted(runs.iterdir())[1:]:
        deny(folder)

    (warning,) = warnings(project.flow("runs"))

    assert "that run and 4 more are left out" in warning


def test_an_unreadable_log_is_a_warning(project, deny):
    project.workflow("steps: {bad: {run: echo why; exit 1}}")
    deny(project.run(status=1).step("bad").log.parent)

    for command in ("logs bad", "report", "export junit"):
        (warning,) = warnings(project.flow(*command.split()))
        assert "bad.log: Permission denied" in warning


def test_another_users_locks_indexes_and_dashboard_files_are_replaced(project, runs, deny):
    project.run()
    derived = [*project.results.glob(".*/**/*"), *project.results.glob("report/**/*")]
    for path in filter(os.path.isfile, derived):
        deny(path)

    assert not warnings(project.run())

    assert all(os.access(path, os.R_OK) for path in project.results.glob("report/**/*"))


def test_folders_that_cannot_be_written_cost_a_warning_and_no_failure(project, runs, deny):
    project.run()
    for folder in (".index", ".index/points", ".index/recipes", "report", "report/data"):
        deny(project.results / folder, 0o555)

    done = project.run()

    (warning,) = warnings(done)
    assert "the dashboard is not up to date (Permission denied)" in warning
    assert (runs / done.json["id"] / "report.md").exists()


def test_an_unreadable_list_of_packages_is_named(project, deny):
    project.workflow("steps: {tools: {packages: [zlib]}}")
    (project.results / "packages").mkdir(parents=True)
    deny(project.results / "packages")

    done = project.run("--offline", status=1)

    assert "Permission denied; these packages are solved anew" in warnings(done)[0]
    assert "have not been solved" in done.step("tools").error


def test_a_summary_stands_in_for_an_unreadable_trace(project, runs, deny):
    summary = project.flow("trace", "summary", NEWEST).stdout
    deny(project.results / "traces/solve")

    assert project.flow("trace", "summary", NEWEST).stdout == summary
