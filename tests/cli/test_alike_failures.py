"""Steps that fail in the same way show their error once."""

import pytest

from engine.results.failures import FailureGroups
from engine.results.folder import Results
from engine.results.records import StepRecord


def test_eight_failures_of_one_kind_are_told_once_and_another_is_not_hidden(project):
    project.workflow("""
        steps:
          bench:
            matrix: {kind: [copy, triad], n: [1, 2, 3, 4]}
            measure:
              warmup: 0
              repeat: 1
              run: |
                echo "${{ matrix.kind }} of size ${{ matrix.n }} (pid $$): no licence in $PWD/$RANDOM"
                exit 7
          other: {run: "echo the disk is full; exit 7"}
          report: {report: {}}
    """)

    run = project.run(status=1)

    benchmarks = [step for step in run.statuses if step.startswith("bench")]
    closing = run.stderr.rpartition("\n\n")[2]
    markdown = (project.results / "report/report.md").read_text()
    for shown in (run.stderr, markdown):
        assert shown.count("no licence") == shown.count("the disk is full") == 1
    assert run.stderr.count("in the same way as bench[") == 7
    assert "failed  8 steps (exit status 7)\n" in closing
    assert "failed  other (exit status 7)\n" in closing
    assert all(step in closing and f"`{step}`" in markdown for step in benchmarks)
    assert [run.step(step).error for step in benchmarks] == ["exit status 7"] * 8


@pytest.mark.parametrize(
    ("first", "second", "alike"),
    [
        ("a[n=1]: line 2: 4711 Aborted ./x", "a[n=2]: line 2:   98 Aborted ./x", True),
        ("==12==ERROR", "==345==ERROR", True),
        ("/c/v1/entries/1f/bin/x: no libz.so", "/c/v1/entries/2e/bin/y: no libz.so", True),
        ("cannot open '/results/traces/x/1.data'", "cannot open '/results/traces/y/2.data'", True),
        ("cat: /opt/missing/libfoo.so: absent", "cat: /data/set/input.bin: absent", False),
        ("took 1.5 s, limit 1.0 s", "took 900.5 s, limit 2.0 s", False),
        ("x[3] is wrong", "x[4] is wrong", False),
        ("1 try at n=1", "1 try at n=2", True),
        ("4 us\nflow: one under perf, run 1\nrefused", "9 GB/s\nflow: two under perf, run 1\nrefused", True),
        ("expected 3, got 4", "expected 3, got 5", False),
        ("error 0.5 is too large", "error 0.7 is too large", False),
        ("/a/x.c:3: no foo\nmake: Error 1", "/a/x.c:3: no bar\nmake: Error 1", False),
        ("/a/x.c:3: error", "/a/x.c:4: error", False),
        ("", "something", False),
    ],
)
def test_logs_are_alike_if_only_names_pids_and_flows_paths_differ(tmp_path, first, second, alike):
    groups = FailureGroups(Results("/results"), "/c/v1")
    for n, text in enumerate((first, second), 1):
        (tmp_path / "log").write_text(text)
        groups.add(StepRecord(f"a[n={n}]", "failed", error="exit status 1"), str(tmp_path / "log"))

    assert len(groups.steps) == (1 if alike else 2)


def test_another_status_or_an_allowed_failure_stands_apart():
    groups = FailureGroups(Results("/results"), "/c/v1")
    groups.add(StepRecord("a[n=1]", "failed", error="exit status 1"), None)
    groups.add(StepRecord("a[n=2]", "failed", error="exit status 2"), None)
    groups.add(StepRecord("b", "failed", error="exit status 1", allowed_failure=True), None)

    assert len(groups.steps) == 3
