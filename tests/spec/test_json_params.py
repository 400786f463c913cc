import json

WORKFLOW = """
    params: {title: x, count: 1}
    steps:
      a: {run: 'printf %s "$TITLE" > ${{ out }}/title', env: {TITLE: "${{ params.title }}"}}
"""


def test_params_from_json_dump_keep_an_emoji(project):
    title = "ok \U0001f680 \\ud83d\\ude80"
    project.workflow(WORKFLOW, files={"p.json": json.dumps({"title": title})})

    assert project.run("--params", "p.json").read("a", "title") == title


def test_half_a_surrogate_pair_is_named(project):
    project.workflow(WORKFLOW, files={"p.json": json.dumps({"title": "\U0001f680 \ud83d"})})

    failed = project.flow("run", "flow.yaml", "--params", "p.json", status=2)

    assert "p.json:1:" in failed.stderr
    assert "half of a surrogate pair" in failed.stderr


def test_a_wrong_param_beside_an_emoji_is_named(project):
    project.workflow(WORKFLOW, files={"p.json": json.dumps({"title": "\U0001f680", "count": "many"})})

    assert "whole number" in project.flow("run", "flow.yaml", "--params", "p.json", status=2).stderr
