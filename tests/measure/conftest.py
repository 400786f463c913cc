import json

import pytest


@pytest.fixture
def stored(project):
    """A finished run's benchmarks by name, as measurements.json has them, with `metrics` by name too."""

    def read(finished):
        document = json.loads(
            (project.results / "runs" / finished.json["id"] / "measurements.json").read_text()
        )
        for benchmark in document["benchmarks"]:
            benchmark["metrics"] = {found["metric"]: found for found in benchmark["measurements"]}
        return {benchmark["name"]: benchmark for benchmark in document["benchmarks"]}

    return read


@pytest.fixture
def notes(project, tmp_path):
    """A file that steps append to as `$NOTES`, given `env: {NOTES: "${{ env.NOTES }}"}`."""
    path = tmp_path / "notes"
    path.touch()
    project.env["NOTES"] = str(path)
    return path
