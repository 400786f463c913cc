"""`flow:recipes/ab` and `flow:recipes/output-diff`, on real repositories."""

import json
import runpy

import pytest

from support import ROOT, commit, git

COMPARE = runpy.run_path(str(ROOT / "workflows/lib/recipes/output-diff/compare.py"))


@pytest.fixture
def repo(project):
    return project.root / "repo"


def branch_off(repo, base, topic, later):
    """`topic` forks from `main`, which then moves on."""
    commit(repo, base)
    git(repo, "checkout", "-b", "topic")
    commit(repo, topic)
    git(repo, "checkout", "main")
    commit(repo, later)


def recipe(project, name, status=0, **params):
    assignments = [word for key, value in params.items() for word in ("-p", f"{key}={value}")]
    return project.run("-p", "repo=repo", *assignments, workflow=f"flow:recipes/{name}", status=status)


@pytest.mark.parametrize(("merge", "ratio", "status"), [(False, 1.5 / 2, 0), (True, 1.5, 3)])
def test_ab_builds_both_revisions_and_compares_them(project, repo, merge, ratio, status):
    branch_off(repo, {"a": "100", "b": "1"}, {"a": "150"}, {"b": "2"})

    run = recipe(
        project,
        "ab",
        status,
        ref="topic",
        merge=merge,
        build='mkdir bin; echo "echo $(( $(cat a) * $(cat b) )) ms" > bin/bench',
        run="sh bin/bench | tee written",
        parse=json.dumps({"regex": r"(?P<value>\d+) (?P<unit>ms)"}),
        repeat="{min: 3, max: 3}",
    )

    (comparison,) = run.json["comparisons"]
    assert (comparison["ratio"], comparison["verdict"]) == (
        pytest.approx(ratio),
        "worse" if status else "better",
    )
    assert not (run.step("build[revision=ref]").out / "written").exists()


def test_output_diff_shows_only_the_branchs_own_effect(project, repo):
    def table(value):
        return json.dumps([{"name": "ipc", "unit": "1"}, {"name": "misses", "limit": value}])

    branch_off(repo, {"t.json": table(1), "n.txt": "old\n"}, {"t.json": table(2)}, {"n.txt": "new\n"})

    run = recipe(project, "output-diff", ref="topic", run='cp t.json n.txt "$OUT"')

    expected = '=== t.json\n- [name="misses"].limit: 1\n+ [name="misses"].limit: 2\n'
    assert (project.results / "published/output-diff/diff.txt").read_text() == expected
    assert run.step("diff").values == {"files": "1"}


def test_output_diff_fails_for_a_generator_that_writes_nothing(project, repo):
    commit(repo, {})

    run = recipe(project, "output-diff", 1, ref="main", run="true")

    assert "wrote nothing into $OUT" in run.output


@pytest.mark.parametrize(
    ("old", "new", "lines"),
    [
        ('{"a": 1, "b": [1.0]}', '\ufeff{\r\n"b": [1.00],\r\n "a": 1}', []),
        ('{"a": 1}', '{"a": true}', ["- .a: 1", "+ .a: true"]),
        ("[0.1]", "[0.10000000000000000001]", ["- [0]: 0.1", "+ [0]: 0.10000000000000000001"]),
        ("[1, 2, 3]", "[0, 1, 2, 3]", ["+ [0]: 0"]),
        ('[{"id": 1}, {"id": 2}]', '[{"id": 2}, {"id": 1}]', ["! .: the items are in another order"]),
        ('{"a": NaN}', '{"a":  NaN}', []),
    ],
)
def test_json_is_compared_by_structure(project, old, new, lines):
    assert list(COMPARE["compare_files"](project.write("a.json", old), project.write("b.json", new))) == lines


def test_other_files_are_compared_as_they_are(project):
    for name, old, new in [("bad.json", "{", "["), ("data", b"\0a", b"\0b"), ("same", "s", "s")]:
        project.write(f"old/{name}", old)
        project.write(f"new/{name}", new)
    project.write("old/gone", "")

    found = COMPARE["compare_folders"](project.root / "old", project.root / "new")

    assert {"-{", "+["} <= set(found.pop("bad.json"))
    assert found == {"data": ["! binary content differs"], "gone": ["- the whole file"]}
