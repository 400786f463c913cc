"""The fixture `past`: runs of earlier days, written without running anything."""

from datetime import UTC, datetime, timedelta

import pytest

from engine import host
from engine.results.folder import Results, new_run_id
from engine.results.records import Capture, RunRecord, StepRecord


class Past:
    """Writes earlier runs of flow.yaml straight into the results folder, where running them would be slow."""

    def __init__(self, project):
        self.results = Results(project.results)

    def add(self, days_ago, *, traces=(), log=b"", **fields):
        time = datetime.now(UTC) - timedelta(days=days_ago)
        fields = {"workflow": "flow", "status": "passed", "host": host.kind()} | fields
        run = RunRecord(id=new_run_id(time), timestamp=time, **fields)
        run.steps.append(StepRecord("step", "ran", log="logs/step.log"))
        for subject in traces:
            files = {f"traces/{subject}/{run.id}.{suffix}": "raw" for suffix in ("out", "more/part")}
            run.captures.append(Capture(subject, subject, "t", files))
            for name in files:
                (self.results.root / name).parent.mkdir(parents=True, exist_ok=True)
                (self.results.root / name).write_bytes(bytes(50_000))
        self.results.save(run)
        (self.results.run_folder(run.id) / "logs").mkdir()
        (self.results.run_folder(run.id) / "logs/step.log").write_bytes(log)
        return run.id

    def runs(self):
        return {path.name for path in self.results.runs.iterdir()}

    def with_logs(self):
        return {path.parent.name for path in self.results.runs.glob("*/logs")}

    def traced(self, subject):
        return {path.name.partition(".")[0] for path in (self.results.traces / subject).glob("*")}


@pytest.fixture
def past(project):
    return Past(project)
