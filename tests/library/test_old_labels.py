"""The old harness's labels reach the benchmark and the metric that continue them."""

import csv
import json
from pathlib import Path

import pytest

with open(Path(__file__).with_name("old_labels.tsv")) as table:
    LABELS = list(csv.DictReader(table, delimiter="\t"))


def imported(project, preset, results):
    params = [f"-ppreset={preset}", "-psuites.velocity.opencv=true"]
    project.flow("import", results, "--workflow", "flow:nightly", *params)
    return [
        found
        for file in project.results.glob("runs/*/measurements.json")
        for benchmark in json.loads(file.read_text())["benchmarks"]
        for found in benchmark["measurements"]
    ]


def old_results(project, results):
    run = {"results": results, "name": "Baseline", "hostname": "rack-1", "date": "2026-03-01T05:00:00+00:00"}
    return project.write("old.json", json.dumps(json.dumps(run)))


@pytest.mark.parametrize("preset", sorted({row["preset"] for row in LABELS}))
def test_labels_as_the_harness_spells_them(project, preset):
    rows = dict(enumerate((row for row in LABELS if row["preset"] == preset), 1))
    file = old_results(
        project, [{"label": row["label"], "value": number, "unit": ""} for number, row in rows.items()]
    )

    found = imported(project, preset, file)

    assert {each["median"]: (each["benchmark"], each["metric"]) for each in found} == {
        number: (f"suites/{row['benchmark']}", row["metric"]) for number, row in rows.items()
    }


def test_a_bandwidth_that_the_harness_called_a_time_is_a_bandwidth(project):
    result = {
        "label": "miscellaneous_benchmark_sycl VectorSum",
        "value": 861.8,
        "unit": "μs",
        "lower_is_better": True,
    }

    (found,) = imported(project, "Minimal", old_results(project, [result]))

    assert (found["median"], found["unit"], found["better"]) == (861.8, "GB/s", "higher")


def test_every_label_of_a_published_nightly_is_matched(project, samples):
    assert len(imported(project, "Full", samples / "sycl-harness/Baseline_BMG_L0_20260729_052654.json")) == 8
