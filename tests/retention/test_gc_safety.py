"""What gc takes for flow's own, what it leaves alone, and what it logs."""

import json
import os
import subprocess

import pytest

from engine.files import make_folders, remove_tree

STEP = "steps: {s: {run: 'echo made'}}\n"


def events(finished, name):
    lines = [json.loads(line) for line in finished.stderr.splitlines() if line.startswith("{")]
    return [line for line in lines if line["event"] == name]


@pytest.mark.parametrize("status", ["passed", "interrupted"])
def test_the_record_tells_flows_logs_and_summaries_from_the_users(project, past, status):
    project.workflow(STEP + "retention: {runs: {last: 1}}")
    logged, noted, cut_short = (past.add(days, status=status) for days in (4, 3, 2))
    new = past.add(1)
    mine = [f"{logged}/logs/my-dmesg.log", f"{noted}/summaries/notes.txt"]
    files = [project.write(f"results/runs/{name}", "mine") for name in mine]
    if status == "interrupted":
        project.write(f"results/runs/{cut_short}/logs/begun.log", "")
        project.write(f"results/runs/{cut_short}/summaries/a/{cut_short[:15]}_default.1.t.json", "{}")

    project.flow("gc", "flow.yaml")

    assert past.runs() == {logged, noted, new}
    assert all(file.exists() for file in files)


def test_a_tracers_empty_folders_go_unless_it_still_has_its_claim(project):
    folder = project.results / "traces/a"
    empty, claimed, full = (f"20260101_000000_default.{pid}.t" for pid in (1, 2, 3))
    for name in (empty, claimed, full, "mine"):
        (folder / f"{name}.d/empty").mkdir(parents=True)
    (folder / f".{claimed}.claim").touch()
    (folder / f"{full}.d/file").touch()

    project.flow("gc")

    assert {path.stem for path in folder.glob("*.d")} == {claimed, full, "mine"}


def test_the_trace_files_behind_a_linked_benchmark_are_listed(project, past):
    run = past.add(1, traces=["a"])
    folder = past.results.traces / "a"
    folder.symlink_to(folder.rename(project.root / "disk"))

    assert set(past.results.trace_files()) == set(past.results.load(run).captures[0].files)


def test_the_logs_behind_a_linked_run_stay(project, past):
    project.workflow(STEP + "retention: {logs: {last: 1}}")
    archived, _, new = past.add(3), past.add(2), past.add(1)
    folder = past.results.run_folder(archived)
    folder.symlink_to(folder.rename(project.root / "archive"))

    project.flow("gc", "flow.yaml")

    assert past.with_logs() == {archived, new}


def test_a_recorded_policy_with_an_unknown_rule_keeps_all(project, past):
    runs = [past.add(days) for days in (3, 2, 1)]
    newest = past.results.load(runs[-1])
    for rules, left in (({"last": 1, "yearly": 9}, runs), ({"last": 1}, runs[-1:])):
        newest.retention = {"runs": rules}
        past.results.save(newest)
        project.flow("gc")
        assert past.runs() == set(left)


def test_an_old_bisection_stays_while_it_holds_a_file_of_the_user(project):
    notes = project.write(f"results/bisections/{'0' * 12}/runs/20200101_000000_aaaaaa/notes.txt", "mine")
    subprocess.run(["find", project.results, "-exec", "touch", "-d", "2020-01-01", "{}", "+"], check=True)

    project.flow("gc")

    assert notes.exists()


def test_gc_copes_with_deep_folders(project, past):
    tops = project.results / "traces/deep", past.results.run_folder(past.add(1)) / "deep"
    try:
        for top in tops:
            make_folders(f"{top}{'/d' * 1100}")
        project.write(f"{tops[0]}{'/d' * 1100}/file", "mine")

        items = project.flow("gc", "-n", "--json").json["items"]

        assert [item["name"] for item in items if item["kind"] == "file"] == [
            f"traces/deep{'/d' * 1100}/file"
        ]
    finally:
        for top in tops:
            remove_tree(top)


def test_folders_that_were_set_aside_go_and_other_files_within_them_stay(project):
    project.workflow(STEP)
    project.run()
    name = "0123456789ab"
    folders = f"work/{name}~0123abcd", f"scratch/{name}+~0123abcd", f"work~0123abcd/{name}"
    garbage = [project.write(project.home / "v1" / folder / "file", "x") for folder in folders]
    garbage.append(project.write(project.home / f"v1/users/4321/work/{name}~4567abcd/file", "x"))
    folders = f"work/{name}", "work~0123abcd/notes", f"users/4321/work/{name}"
    others = [project.write(project.home / "v1" / folder / "file", "x") for folder in folders]

    project.flow("gc")

    assert [file for file in garbage + others if file.exists()] == others


def test_a_key_with_a_damaged_target_takes_nothing_with_it(project):
    project.workflow(STEP)
    project.run()
    os.symlink("../records/", project.home / "v1/keys" / ("0" * 32))

    project.flow("gc")

    assert project.run().ran == set()


def test_the_log_tells_what_retention_and_publishing_do(project, past):
    project.workflow(
        """
        steps: {s: {run: "echo $RANDOM > ${{ out }}/n", publish: site}}
        retention: {runs: {last: 1}}
    """
    )
    first = project.run().json["id"]
    (project.results / ".index/runs").unlink()
    (project.results / ".index/runs").mkdir()

    second = project.run("--force", "s", "-vv", "--log-format", "json")

    removed = {(each["kind"], each["reason"]): each for each in events(second, "removed")}
    assert removed["run", "beyond last 1"]["name"] == first
    assert removed["entry", "no key leads to it any more"]["level"] == "info"
    kept = [(each["name"], each["reason"], each["level"]) for each in events(second, "kept")]
    assert (second.json["id"], "it has just ended", "debug") in kept
    assert [each["reason"] for each in events(second, "scanning the cache")] == ["an entry has no key"]
    assert [each["name"] for each in events(second, "published")] == ["site"]
    assert events(second, "derived file unusable")[0]["path"].endswith(".index/runs")
    assert "writing a derived file" in [each["during"] for each in events(second, "error ignored")]
