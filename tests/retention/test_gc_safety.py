"""What gc takes for flow's own, what it leaves alone, and what it logs."""

import json
import os
import subprocess

from engine.files import make_folders, remove_tree

STEP = "steps: {s: {run: 'echo made'}}\n"


def events(finished, name):
    lines = [json.loads(line) for line in finished.stderr.splitlines() if line.startswith("{")]
    return [line for line in lines if line["event"] == name]


def test_a_new_kind_of_file_in_flow_d_goes_with_its_run(project, past):
    project.workflow(STEP + "retention: {runs: {last: 1}}")
    old, new = past.add(2), past.add(1)
    project.write(f"results/runs/{old}/flow.d/anything.json", "{}")

    project.flow("gc", "flow.yaml")

    assert past.runs() == {new}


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
