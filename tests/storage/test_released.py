"""What a release has stored opens, whole, in every later one. `released/` has a results folder of each."""

import shutil
from pathlib import Path

import pytest

RELEASES = sorted((Path(__file__).parent / "released").iterdir())


@pytest.mark.parametrize("stored", RELEASES, ids=lambda folder: folder.name)
def test_a_results_folder_of_an_earlier_release_opens(project, stored):
    shutil.copytree(stored, project.results)

    runs = project.flow("runs", "--json").json
    assert [run["status"] for run in runs] == ["regressed", *["passed"] * 5]
    shown = project.flow("show", "--json").json
    [latency] = [found for found in shown["measurements"] if found["metric"] == "latency"]
    assert (latency["samples"], latency["repeated"], latency["unit"]) == ([200] * 3, [200] * 3, "ns")
    report = project.flow("report", "--markdown")
    assert "+100 samples" in report.stdout
    assert not report.stderr
    assert "pinned" in project.flow("gc", "--dry-run").stdout
    project.flow("report")

    project.flow("repro", "latest", "-o", "again")
    [recipe] = (project.root / "again").glob("*.yaml")
    repeated = project.run(workflow=recipe).json["measurements"]
    assert [found["median"] for found in repeated if found["metric"] == "latency"] == [200]
