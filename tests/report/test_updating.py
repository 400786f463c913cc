"""The dashboard follows the results folder, and rewrites only what a change touches."""

import shutil

import pytest

from report.week import SLOWER

pytestmark = pytest.mark.xdist_group("report")

SMALL = """
    steps:
      bench: {measure: {run: "true", warmup: 0, repeat: 1, name: "${{ params.name }}", aliases: [first]}}
      report: {report: {}}
      later: {needs: [report], run: "exit ${{ params.exit }}"}
    params: {name: second, exit: 0}
"""


def stamps(report):
    return {path.relative_to(report): path.stat().st_ino for path in report.rglob("*.js")}


def test_a_run_rewrites_no_other_runs_or_labels_files(copied):
    report = copied.results / "report"
    copied.workflow(SMALL)
    copied.flow("report")
    before = stamps(report)

    copied.flow("run", "flow.yaml")

    after = stamps(report)
    assert {str(path) for path in before if before[path] != after[path]} == {"data/runs.js", "data/traces.js"}


def test_a_step_that_fails_after_the_report_is_in_the_dashboard(project, reader):
    project.workflow(SMALL)

    project.flow("run", "flow.yaml", "-p", "exit=1", status=1)

    page = reader.open((project.results / "report" / "index.html").as_uri())
    assert page.locator("h1").inner_text() == "flow: 1 step failed"


def test_a_link_to_a_former_name_opens_the_whole_history(project, reader):
    project.workflow(SMALL.replace(", aliases: [first]", ""))
    project.flow("run", "flow.yaml", "-p", "name=first")
    project.workflow(SMALL)
    project.flow("run", "flow.yaml")

    page = reader.open((project.results / "report" / "index.html").as_uri() + "#/benchmark?name=first")

    assert page.locator("h1").inner_text() == "second"
    assert page.locator(".chart").get_attribute("aria-label") == "The history of wall, 2 runs"


def test_a_damaged_run_is_named_and_a_removed_one_forgotten(week, copied, reader):
    damaged, removed = (copied.results / "runs" / run for run in week.ids[1:3])
    (damaged / "measurements.json").write_text("{")
    shutil.rmtree(removed)

    done = copied.flow("report")

    assert f"{damaged}/measurements.json is damaged" in done.stderr
    assert not (copied.results / "report" / "data" / "runs" / removed.name).exists()
    reader.open(done.stdout.strip())
    assert damaged.name in reader.card("Left out").inner_text()
    page = reader.follow(SLOWER)
    assert page.locator(".chart").get_attribute("aria-label") == "The history of latency, 4 runs"


def test_an_imported_history_shows_its_change_point(project, reader):
    days = [f"2026-{month:02}-{day:02}" for month in (1, 2) for day in range(1, 21)]
    rows = [f"{day},gemm,time,{(100 if n < 25 else 120) + n % 3},ms" for n, day in enumerate(days)]
    project.write("old.csv", "\n".join(["timestamp,benchmark,metric,value,unit", *rows]))
    project.flow("import", "old.csv")

    reader.open(project.flow("report").stdout.strip())
    reader.follow("gemm")

    assert reader.rows("Change points") == [
        ["2026-02-06 00:00 UTC shift", "101.0 ms", "121.0 ms", "+19.8%", "! worse"]
    ]


def test_an_empty_folder_is_an_error(project):
    assert "there are no runs" in project.flow("report", status=2).stderr
    assert not project.results.exists()
