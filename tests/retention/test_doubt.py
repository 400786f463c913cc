"""Where retention is unsure whose run it is, or of its date, it keeps the run and says so."""

import os
import time
from datetime import UTC, datetime, timedelta

import pytest
from msgspec.structs import replace

from engine.results.records import StepRecord
from engine.retention.cache_policy import CacheItem, judge_cache
from engine.retention.ownership import Owner, find_foreign_runs
from engine.retention.policy import CachePolicy

LAST_ONE = "retention: {runs: {last: 1}}\n"


def move(project, name):
    project.root = project.root.rename(project.root.with_name(name))
    project.results = project.root / "results"


def runs(project):
    return set(os.listdir(project.results / "runs"))


def test_after_a_move_a_workflow_prunes_its_own_runs_and_not_its_namesakes(project):
    project.write("a/flow.yaml", "steps: {s: {run: 'true'}}\n")
    project.write("b/flow.yaml", "steps: {s: {run: 'true'}}\n")
    of_a, _ = (project.run(workflow=f"{name}/flow.yaml").json["id"] for name in "ab")
    former = project.root / "a/flow.yaml"
    move(project, "moved")
    project.write("b/flow.yaml", "steps: {s: {run: 'true'}}\n" + LAST_ONE)

    run = project.run(workflow="b/flow.yaml")
    project.flow("gc")

    assert runs(project) == {of_a, run.json["id"]}
    assert f"warning: retention keeps 1 run of {former}, which may be another workflow" in run.stderr

    assert "no run of 'flow' came from" in project.flow("gc", "b/flow.yaml", "--adopt", "x", status=2).stderr
    project.flow("gc", "b/flow.yaml", "--adopt", former)
    assert runs(project) == {run.json["id"]}


@pytest.mark.parametrize(
    ("named", "source", "differences", "expected"),
    [
        (False, "here", {"steps": "edited", "policy": b"edited"}, "own"),
        (False, "link", {}, "own"),
        (False, "here", {"hostname": "container", "steps": "edited"}, "own"),
        (False, "here", {"hostname": "merged", "steps": "other", "policy": b"other"}, "doubt"),
        (False, "gone", {"policy": b"edited"}, "own"),
        (False, "gone", {"place": "../renamed/flow.yaml"}, "doubt"),
        (False, "gone", {"steps": "of a merged project"}, "doubt"),
        (False, "gone", {"hostname": "another"}, "doubt"),
        (False, "gone", {"place": "", "steps": ""}, "doubt"),
        (False, "gone", {"named": True, "steps": "other"}, "doubt"),
        (False, "copy", {}, "doubt"),
        (False, "copy", {"place": "../../copy/flow.yaml"}, "doubt"),
        (False, "copy", {"place": "../../copy/flow.yaml", "steps": "other"}, "another"),
        (True, "gone", {"hostname": "runner", "steps": "edited", "policy": b"edited"}, "own"),
        (True, "gone", {"place": "../renamed.yaml", "policy": b"edited"}, "own"),
        (True, "gone", {"place": "", "steps": "", "named": False}, "own"),
        (True, "gone", {"place": "../deleted.yaml", "steps": "other", "policy": b"other"}, "doubt"),
        (False, "here", {"steps": "other", "benchmarks": "x"}, "own"),
        (False, "here", {"policy": b"of a preset", "benchmarks": "x"}, "own"),
        (False, "here", {"steps": "other", "policy": b"other", "benchmarks": "x"}, "doubt"),
        (False, "here", {"steps": "other", "policy": b"other", "benchmarks": ""}, "own"),
        (False, "here", {"steps": "", "policy": b"other", "benchmarks": "", "step_names": "x"}, "doubt"),
        (True, "gone", {"place": "", "steps": "", "policy": b"edited"}, "own"),
        (True, "gone", {"place": "", "steps": "", "benchmarks": "x"}, "doubt"),
        (True, "copy", {"place": "", "steps": "", "benchmarks": "x"}, "another"),
        (True, "copy", {"place": "../../copy/flow.yaml"}, "own"),
        (True, "copy", {"policy": b"keeps more"}, "doubt"),
        (True, "copy", {"place": "../../copy/flow.yaml", "steps": "other"}, "another"),
    ],
)
def test_whose_run_it_is(tmp_path, named, source, differences, expected):
    for folder in ("here", "copy"):
        (tmp_path / folder).mkdir()
        (tmp_path / folder / "flow.yaml").touch()
    (tmp_path / "link").symlink_to("here")
    workflow = Owner(
        f"{tmp_path}/here/flow.yaml", "host", b"policy", named, "../flow.yaml", "steps", "build/m", "m"
    )
    earlier = replace(workflow, source=f"{tmp_path}/{source}/flow.yaml", **differences)

    stranger = find_foreign_runs({"new": workflow, "old": earlier}, workflow, tmp_path / "here/results").get(
        "old"
    )

    assert ("own" if not stranger else "doubt" if stranger.in_doubt else "another") == expected


def test_runs_without_an_origin_are_told_apart_after_a_move(project, past):
    def released(days, folder, benchmark, **fields):
        steps = [StepRecord(f"{benchmark}[n=1]", "ran", "measure")]
        return past.add(days, workflow="bench", source=f"/gone/{folder}/flow.yaml", steps=steps, **fields)

    kept = {released(5, "a", "x"), released(4, "c", "m")}
    released(3, "b", "m")
    released(2, "renamed", "m", retention={"runs": {"last": 1}})
    project.write("b/flow.yaml", "name: bench\nsteps: {m: {measure: {run: 'true', repeat: 1}}}\n" + LAST_ONE)

    run = project.run(workflow="b/flow.yaml")

    assert runs(project) == {*kept, run.json["id"]}
    assert "retention keeps 2 runs of /gone/c/flow.yaml and 1 other file" in run.stderr


def test_a_new_file_at_an_old_path_keeps_the_old_runs_and_prunes_its_own(project):
    project.workflow("steps: {long: {run: 'true'}}")
    old = project.run().json["id"]
    project.workflow("steps: {a: {run: 'true'}, b: {run: 'true'}}")
    project.run("a")
    project.workflow("steps: {a: {run: 'echo edited'}, b: {run: 'true'}}\n" + LAST_ONE)

    run = project.run("b")

    assert runs(project) == {old, run.json["id"]}
    assert "retention keeps 1 run of" in run.stderr


def test_a_run_from_the_future_is_the_latest_only_until_another_is_made(project, past):
    project.workflow("steps: {m: {measure: {run: 'true', repeat: 1}}}")
    past.add(2)
    future = project.run("--timestamp", "29990101_000000").json["id"]
    assert past.results.find().id == future

    real = project.run().json["id"]
    accepted = project.flow("accept", "m", "--json")

    assert accepted.json["run"] == past.results.find().id == past.results.find("default").id == real
    assert f"the latest run is not {future}, dated in the future" in accepted.stderr
    assert past.results.find(future).id == future


def test_a_file_that_takes_the_path_of_another_does_not_take_its_runs(tmp_path):
    a = Owner(f"{tmp_path}/a/flow.yaml", "host", b"all", False, "../a/flow.yaml", "of a", "s", "")
    b = Owner(f"{tmp_path}/b/flow.yaml", "host", b"last 1", False, "../b/flow.yaml", "of b", "s", "")
    moved = replace(b, source=a.source, place=a.place)

    assert "a" in find_foreign_runs({"moved": moved, "b": b, "a": a}, moved, tmp_path / "results")


@pytest.mark.parametrize("rule", ["last: 2", "daily: 2", "weekly: 2", "within: 20d", "max_size: 290kB"])
def test_future_runs_neither_evict_real_ones_nor_go(project, past, rule):
    project.workflow(f"""
        steps: {{s: {{run: 'true'}}}}
        retention: {{runs: {{{rule}}}, logs: {{{rule}}}, traces: {{{rule}}}}}
    """)
    # They failed, so that none stays as the last good run.
    fields = {"traces": ["a"], "log": bytes(100_000), "status": "failed"}
    oldest, *kept = (past.add(days, **fields) for days in (30, 16, 8, -3000, -3008, -3016))

    said = project.flow("gc", "flow.yaml").stderr

    assert past.with_logs() == past.traced("a") == set(kept)
    # Without its logs and traces, the oldest run still fits.
    assert past.runs() == {*kept, *[oldest] * rule.startswith("max_size")}
    assert all(run in said for run in kept[2:])
    assert "dated in the future" in said


def test_a_run_from_the_future_is_named_at_once_and_its_policy_is_not_the_latest(project, past):
    real = {past.add(days, retention={}) for days in (3, 2)}
    project.workflow("steps: {s: {run: 'true'}}\nretention: {runs: {last: 9}, cache: {max_size: 1}}")

    run = project.run("--timestamp", f"{datetime.now(UTC) + timedelta(days=3650):%Y%m%d_%H%M%S}")
    project.flow("gc")

    assert f"1 run ({run.json['id']}) dated in the future" in run.stderr
    assert past.runs() == {*real, run.json["id"]}
    assert run.step("s").out.exists()


def test_an_entry_from_the_future_does_not_crowd_out_a_real_one():
    things = [CacheItem("entry", name, name, [], 10, used) for name, used in (("real", -5), ("future", 1e6))]

    fates = judge_cache(things, (), CachePolicy(max_size=15), now=0)

    assert [fate.item.name for fate in fates if fate.keep] == ["real"]


def test_an_entry_from_the_future_is_not_unused_and_is_named(project):
    project.workflow("steps: {build: {run: 'true'}}")
    out = project.run().step("build").out
    os.utime(project.home / "v1/records" / out.name, (time.time() + 1e8,) * 2)

    said = project.flow("gc", "--unused", "1s").stderr

    assert "1 item (build) whose last use is dated in the future" in said
    assert out.exists()
