"""`flow runs`, `show`, `logs`, `path`, `pin` and the schema of a run."""

import io
import json

import jsonschema
import msgspec
import pytest
from hypothesis import given
from hypothesis import strategies as st

from engine.cli import logs
from engine.results.records import Capture, RunRecord, StepRecord
from support import ROOT, commit, finish, wait_until

WORKFLOW = r"""
    params: {word: one}
    steps:
      build:
        matrix: {n: [1, 2]}
        run: echo built ${{ matrix.n }} ${{ params.word }} | tee ${{ out }}/file
      quiet: {run: "true"}
      bad: {run: 'printf "first\nsec\377ond\033[2J"; exit 3'}
      after: {needs: [bad], run: "true"}
"""


@pytest.fixture
def failed(project):
    project.workflow(WORKFLOW)
    return project.run("-p", "word=two words", status=1)


def test_runs_lists_newest_first_and_filters(project, past):
    old, night = past.add(3, measured=True), past.add(2, label="nightly", status="failed")
    other = past.add(1, workflow="other")
    project.flow("pin", old)
    project.write("results/runs/broken/run.json", "{")

    shown = project.flow("runs")

    assert [line.split()[0] for line in shown.stdout.splitlines()] == ["Run", other, night, old]
    assert shown.stdout.endswith("measured, pinned\n")
    assert "broken/run.json is damaged" in shown.stderr
    assert [run["id"] for run in project.flow("runs", "--label", "nightly", "--json").json] == [night]
    assert [run["id"] for run in project.flow("runs", "--workflow", "flow", "-n", 1, "--json").json] == [
        night
    ]


def test_without_runs_each_command_says_so(project):
    assert project.flow("runs", "--json").json == []
    for command in ("show", "logs", "path", "shell", "pin"):
        assert "there are no runs in" in project.flow(command, status=2).stderr


def test_show_tells_what_failed_and_its_json_is_that_of_the_run(project, failed):
    text = project.flow("show").stdout

    assert "params   'word=two words'" in text
    assert "bad failed: exit status 3\n  | first\n  | sec�ond\n" in text
    assert ["after", "blocked", "bad", "failed"] in [line.split() for line in text.splitlines()]
    assert project.flow("show", failed.json["id"], "--json").json == failed.json


def test_show_leaves_out_a_crowd_of_cached_steps(project, past):
    steps = [StepRecord(f"idle{n}", "cached") for n in range(50)]
    past.add(1, steps=[*steps, StepRecord("busy", "ran")])

    short = project.flow("show").stdout

    assert ("busy" in short, "idle" in short, "50 cached steps" in short) == (True, False, True)
    assert "idle49" in project.flow("show", "--all").stdout


def test_logs_come_byte_for_byte_by_id_pattern_or_failure(project, failed):
    process = project.start("logs", "bad", text=False, errors=None)
    assert process.communicate()[0] == b"first\nsec\xffond\x1b[2J"
    both = "==> build[n=1] <==\nbuilt 1 two words\n\n==> build[n=2] <==\nbuilt 2 two words\n"
    assert project.flow("logs", "build").stdout == project.flow("logs", "bu*").stdout == both
    assert project.flow("logs", "--failed", "-n", 1).stdout.startswith("==> bad <==\nsec")
    assert project.flow("logs", "bad", "--json").json["steps"][0]["log"] == str(failed.step("bad").log)
    assert "after was blocked (bad failed)" in project.flow("logs", "after").stderr
    assert "did you mean 'build'" in project.flow("logs", "biuld", status=2).stderr


def test_a_step_is_found_in_the_latest_run_that_has_it_and_a_hit_has_its_log(project, failed):
    project.run("build")
    project.run("build")
    project.run("quiet")

    assert project.flow("logs", "build[n=1]").stdout == "built 1 one\n"
    assert project.flow("logs", "build[n=1]", "--run", "latest~3").stdout == "built 1 two words\n"
    assert "has no step" in project.flow("logs", "build", "--run", "latest", status=2).stderr
    failed.step("bad").log.unlink()
    assert "has been removed" in project.flow("logs", "bad", status=2).stderr


@given(st.text("a\n", max_size=20), st.integers(0, 6), st.integers(1, 5))
def test_the_last_lines_are_those_that_tail_would_give(text, lines, chunk):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(logs, "_CHUNK_BYTES", chunk)
        start = logs._start_of_last(io.BytesIO(text.encode()), len(text), lines)

    assert text[start:] == "".join(text.splitlines(keepends=True)[-lines:] if lines else [])


STAGED = """
    defaults: {dir: .}
    steps:
      one: {run: "echo early; touch started; until [ -e go ]; do sleep 0.05; done; echo late"}
      two: {needs: [one], run: "echo second; until [ -e end ]; do sleep 0.05; done"}
"""


def test_follow_prints_as_the_run_goes_on_and_ends_with_its_step_or_the_run(project):
    project.workflow(STAGED)
    run = project.start("run", "flow.yaml")
    try:
        wait_until((project.root / "started").exists)
        one, two, every = (project.start("logs", *step, "-f") for step in (["one"], ["two"], []))
        assert one.stdout.readline() == "early\n"
        assert every.stdout.readline() == "==> one <==\n"
        assert "waiting for run" in two.stderr.readline()
        assert ["one", "running"] in [line.split() for line in project.flow("show").stdout.splitlines()]
        assert project.flow("show", "--json").statuses == {"one": "running"}
        assert "still running" in project.flow("path", "one", status=2).stderr

        project.write("go", "")
        assert (one.stdout.read(), one.wait()) == ("late\n", 0)
        assert two.stdout.readline() == "second\n"
        project.write("end", "")
        assert (every.stdout.read(), every.wait()) == ("early\nlate\n\n==> two <==\nsecond\n", 0)
        assert (two.stdout.read(), two.wait()) == ("", 0)
    finally:
        project.write("go", "")
        project.write("end", "")
        finish(run)


def test_follow_ends_when_the_run_is_killed(project):
    project.workflow(STAGED)
    run = project.start("run", "flow.yaml")
    wait_until((project.root / "started").exists)
    follower = project.start("logs", "one", "--follow")
    follower.stdout.readline()

    run.kill()

    finish(run, None)
    finish(follower)
    assert "interrupted" in project.flow("runs").stdout


def test_path_prints_one_folder_that_exists(project, failed):
    assert project.flow("path", "build[n=2]").stdout == f"{failed.step('build[n=2]').out}\n"
    assert project.flow("path").stdout == f"{project.results}/runs/{failed.json['id']}\n"
    assert "build[n=1], build[n=2]" in project.flow("path", "build", status=2).stderr
    assert "was blocked" in project.flow("path", "after", status=2).stderr
    assert "only what it had written" in project.flow("path", "bad").stderr
    project.flow("cache", "clear")
    assert "no longer in the cache" in project.flow("path", "quiet", status=2).stderr


def test_the_path_of_a_template_is_that_of_its_result(project):
    inner = "steps: {make: {run: 'echo'}, test: {needs: [make], run: 'true'}}\nresult: make"
    project.workflow("steps: {outer: {uses: ./inner.yaml}}", files={"inner.yaml": inner})
    run = project.run()

    assert project.flow("path", "outer").stdout == f"{run.step('outer/make').out}\n"
    (project.root / "inner.yaml").unlink()
    assert "outer/make, outer/test" in project.flow("path", "outer", status=2).stderr


def test_pin_changes_nothing_if_one_name_is_wrong(project, past):
    run = past.add(1)

    project.flow("pin", run, "nowhere", status=2)

    assert project.flow("unpin").stdout == f"{run} was not pinned\n"
    assert project.flow("pin", "--json").json == [{"id": run, "pinned": True}]


SCHEMA = json.loads((ROOT / "schemas/run.schema.json").read_text())


def test_the_schema_describes_every_key_of_a_record():
    kinds = {RunRecord: SCHEMA, StepRecord: SCHEMA["definitions"]["step"]}
    kinds[Capture] = SCHEMA["definitions"]["capture"]
    for kind, described in kinds.items():
        fields = msgspec.structs.fields(kind)
        assert described["properties"].keys() == {field.name for field in fields}
        assert set(described["required"]) == {field.name for field in fields if field.required}
        assert all(key["description"] for key in described["properties"].values())
    for kind in (RunRecord, StepRecord):
        assert tuple(kinds[kind]["properties"]["status"]["enum"]) == kind.__annotations__["status"].__args__


def test_a_real_record_fits_the_schema_that_flow_prints(project):
    commit(project.root / "repository", {"a": "a"})
    project.workflow("""
        params: {version: 3.10}
        steps:
          source: {git: {url: repository}}
          t: {lazy: true, tracer: {files: {.out: folded}, finish: "echo 'a;b 1' > ${{ capture.prefix }}.out"}}
          bench: {measure: {warmup: 0, repeat: 1, run: "true"}}
          gate: {gate: {}}
          notes: {run: "echo a=b > $FLOW_VALUES; echo '# Hi' > $FLOW_SUMMARY"}
          bad: {allow_failure: true, run: "false"}
          never: {if: false, run: "true"}
        retention: {runs: {last: 3, within: 1.5s}, cache: {max_size: 1GB}}
    """)
    project.run("--tracers", "t")
    [file] = project.results.glob("runs/*/run.json")
    record, schema = json.loads(file.read_text()), project.flow("schema", "run").json

    jsonschema.Draft7Validator.check_schema(schema)
    jsonschema.validate(record, schema)
    assert record["captures"]
    assert "Median" in project.flow("show").stdout
    record["steps"][0]["status"] = "fine"
    with pytest.raises(jsonschema.ValidationError):
        jsonschema.validate(record, schema)
    assert "steps" in project.flow("schema").json["properties"]
