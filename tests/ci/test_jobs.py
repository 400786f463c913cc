"""The templates' jobs, from the caller's file to the results branch."""

import json
import subprocess
from xml.etree import ElementTree

import pytest

from ci.platforms import REPOSITORY, TOKEN, GitHub, GitLab
from support import ROOT

WORKFLOW = """
    params:
      ms: 10
      note: ""
      preset: quick
      broken: false
      base: {default: null, type: string}
    steps:
      build:
        inputs: ["**", "!.git"]
        run: test -z "$(find . -path '*scripts/ci*')"
      bench:
        needs: [build]
        measure:
          run: echo "${{ params.ms }} ms"
          parse: {regex: '(?P<value>\\d+) (?P<unit>ms)', name: time}
          repeat: 3
          warmup: 0
      check:
        run: echo "the log of check"; test ${{ params.broken }} = false
      gate: {gate: {window: 2}}
"""
AB_WORKFLOW = (ROOT / "docs/ci.md").read_text().split("```yaml\n")[1].split("```")[0]
TEXT = "a 'b' \"c\" $(touch x) `y` ; $HOME * --z=1"
MERGE_REQUEST = {
    "CI_MERGE_REQUEST_IID": "5",
    "CI_MERGE_REQUEST_PROJECT_ID": "1",
    "CI_MERGE_REQUEST_SOURCE_PROJECT_ID": "1",
    "FLOW_TOKEN": TOKEN,
}


def set_up(platform, name):
    platform.project.workflow(WORKFLOW)
    platform.project.flow("init", "ci", name)
    platform.base = platform.push()
    yield platform
    platform.api.shutdown()


@pytest.fixture
def github(tmp_path):
    yield from set_up(GitHub(tmp_path), "github")


@pytest.fixture
def gitlab(tmp_path):
    yield from set_up(GitLab(tmp_path), "gitlab")


def pull_request(base, repository=REPOSITORY):
    head = {"repo": repository and {"full_name": repository}}
    return {"pull_request": {"number": 5, "base": {"sha": base}, "head": head}}


def slow_down(platform):
    """Commits a benchmark, and then a change that slows it. Returns the first commit."""
    platform.project.workflow(AB_WORKFLOW, files={"bench.sh": "echo 10 ms"})
    base = platform.push()
    platform.project.write("bench.sh", "echo 20 ms")
    platform.push()
    return base


def failures(junit):
    return [case.get("name") for case in ElementTree.fromstring(junit).iterfind(".//testcase[failure]")]


def logged_statuses(job):
    events = map(json.loads, job.artifact("results/log.jsonl").splitlines())
    return {event["step"]: event["status"] for event in events if event["event"] == "step finished"}


def test_github_keeps_cache_and_history_and_judges_a_manual_run_against_the_nightly(github):
    first, night = github.run("flow-nightly.yml"), github.run("flow-nightly.yml")
    assert night.status == 0, night.log
    assert "bench" in night.summary
    assert "<html" in night.artifact("report/index.html")

    manual = github.run("flow-manual.yml", inputs={"params": f"ms=20\r\n\n  note={TEXT}\n", "preset": "cpu"})
    assert manual.status == 3, manual.log
    assert "::error title=bench got worse::" in manual.log

    runs = {run["label"]: run for run in github.history()}
    assert {run["id"] for run in github.history()} == {job.outputs["run"] for job in (first, night, manual)}
    assert runs["manual"]["params"].items() >= {"note": TEXT, "preset": "cpu", "ms": 20}.items()
    assert {step["id"]: step["status"] for step in runs["manual"]["steps"]}["build"] == "cached"


def test_a_failed_github_job_hands_everything_on_and_a_bad_one_shows_no_older_run(github):
    failed = github.run("flow-manual.yml", inputs={"params": '{"broken": true}', "steps": "ch*\nbench"})
    assert failed.status == 1, failed.log
    assert failures(failed.artifact("junit.xml")) == ["check"]
    assert any(b"the log of check" in text for name, text in failed.artifacts.items() if "/logs/" in name)
    assert "<html" in failed.artifact("report/index.html")
    assert [run["status"] for run in github.history()] == ["failed"]
    assert logged_statuses(failed)["check"] == "failed"
    assert "log.jsonl" not in github.files_in_history()

    bad = github.run("flow-manual.yml", inputs={"params": "nothing=1"})
    assert (bad.status, bad.artifacts, bad.outputs["run"]) == (2, {}, "")
    assert "no results" in bad.summary


def test_a_pull_request_is_an_ab_with_one_comment_and_no_history(github):
    quoted = {"body": "<!-- flow: flow -->\nquoted", "user": {"id": 1, "type": "User"}}
    github.api.comments += [quoted | {"id": number} for number in range(3)]
    base = slow_down(github)

    job = github.run("flow-pull-request.yml", pull_request(base))
    assert job.status == 3, job.log
    assert job.summary.strip() in github.api.comments[3]["body"]
    assert failures(job.artifact("junit.xml")) == ["bench[side=head]: time against bench[side=base]"]

    github.project.write("flow.yaml", "steps: [")
    github.push()
    assert github.run("flow-pull-request.yml", pull_request(base)).status == 2
    *others, ours = [comment["body"] for comment in github.api.comments]
    assert others == [quoted["body"]] * 3
    assert "no results" in ours
    assert not github.history()


@pytest.mark.parametrize(("fork", "cache"), [("someone/kernels", "ci"), (None, "runner")])
def test_a_forks_pull_request_writes_nothing(github, tmp_path, fork, cache):
    caller = github.project.root / ".github/workflows/flow-pull-request.yml"
    caller.write_text(caller.read_text().replace("baseline: default", f"cache: {cache}"))
    shared = tmp_path / "shared-cache"
    shared.mkdir()

    job = github.run(caller.name, pull_request(github.base, fork), runner_env={"FLOW_REMOTE": str(shared)})

    assert job.status == 0, job.log
    assert "bench" in job.summary
    assert not (github.history() or github.api.comments or list(shared.iterdir()))
    assert not (github.archive.exists() or github.project.home.exists())


def test_the_projects_base_is_not_taken_for_a_revision_of_flow(project):
    env = project.env | {"FLOW_CI_DIR": str(project.root), "FLOW_CI_WORKFLOW": "flow:nightly"}
    env |= {"FLOW_CI_BASE": "0" * 40, "FLOW_CI_STEPS": "report", "FLOW_CI_TRACE": "off"}

    done = subprocess.run([ROOT / "scripts/ci/run"], env=env, capture_output=True, text=True)

    assert "this is no A/B" in done.stderr
    assert project.flow("show", "--json").json["params"]["base"] is None


def test_github_says_so_if_flows_repository_is_not_named(github):
    job = github.run("flow-nightly.yml", variables={})
    assert job.status == 2
    assert "FLOW_REPOSITORY" in job.log


def test_gitlab_keeps_cache_and_history_and_reports_a_regression_as_junit(gitlab):
    for night in gitlab.run("schedule"), gitlab.run("schedule"):
        assert night.status == 0, night.log

    manual = gitlab.run("web", FLOW_CI_PARAMS=f"ms=20\nnote={TEXT}")
    assert manual.status == 3, manual.log
    assert failures(manual.artifact("junit.xml")) == ["bench: time"]
    assert "<html" in manual.artifact("report/index.html")
    assert logged_statuses(manual)["build"] == "cached"
    assert "log.jsonl" not in gitlab.files_in_history()

    runs = {run["label"]: run for run in gitlab.history()}
    assert runs.keys() == {"default", "manual"}
    assert runs["manual"]["params"]["note"] == TEXT
    assert {step["id"]: step["status"] for step in runs["manual"]["steps"]}["build"] == "cached"


def test_a_merge_request_is_an_ab_with_one_comment_and_no_history(gitlab):
    gitlab.api.comments += [
        {"id": 0, "body": "<!-- flow: flow -->\nquoted", "author": {"id": 1}},
        {"id": 1, "body": "<!-- flow: flow -->\nof an earlier job", "author": {"id": 7}},
    ]
    job = gitlab.run("merge_request_event", CI_MERGE_REQUEST_DIFF_BASE_SHA=slow_down(gitlab), **MERGE_REQUEST)

    assert job.status == 3, job.log
    quoted, ours = gitlab.api.comments
    assert quoted["body"].endswith("quoted")
    assert job.artifact("summary.md").strip() in ours["body"]
    assert not gitlab.history()


def test_a_forks_merge_request_writes_nothing_and_needs_no_param_base(gitlab):
    gitlab.project.workflow("steps: {hello: {run: echo hello}}")
    gitlab.push()
    fork = MERGE_REQUEST | {"CI_MERGE_REQUEST_SOURCE_PROJECT_ID": "2"}

    job = gitlab.run("merge_request_event", CI_MERGE_REQUEST_DIFF_BASE_SHA=gitlab.base, **fork)

    assert job.status == 0, job.log
    assert "no param 'base'" in job.log
    assert not (gitlab.history() or gitlab.api.comments or gitlab.archive.exists())
