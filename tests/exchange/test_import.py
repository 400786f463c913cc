"""`flow import`: the harness's files become history under the workflow's names."""

import json
import math
import shutil

import pytest

WORKFLOW = r"""
    name: nightly
    params: {us: 20, more: false}
    steps:
      submit:
        tags: [api]
        matrix: {queue: [in, out]}
        measure:
          name: submit/${{ matrix.queue }}
          aliases: ["Submit ${{ matrix.queue }} order"]
          series: {device: gpu}
          run: echo ${{ params.us }} us
          parse: {regex: '(?P<value>\d+) (?P<unit>us)', name: time}
          repeat: 3
      stream:
        measure:
          aliases: [{label: Stream, unit: GB/s}]
          run: echo 5 GB/s
          parse: {regex: '(?P<value>\d+) (?P<unit>\S+)', name: bandwidth}
      rows:
        measure:
          aliases: [{label: 'Rows (\w+)(?: again)?', metric: '\1'}]
          run: echo a 1
          parse: {regex: '(?P<name>\w+) (?P<value>\d+)', unit: s}
      pools:
        measure:
          each: echo glibc/small
          aliases: [{label: 'Pool (\w+) (\w+)', item: '\2/\1'}]
          run: echo 7 ns
          parse: {regex: '(?P<value>\d+) (?P<unit>ns)', name: time}
      extra:
        if: ${{ params.more }}
        measure: {aliases: [Extra], run: "true"}
      gate: {gate: {}}
"""


def result(label, value=20, unit="μs", **others):
    return {"label": label, "value": value, "unit": unit, "command": ["x"], "env": {}} | others


def old_run(*results, day=1, **others):
    date = f"2025-03-{day:02}T05:00:00+00:00"
    return {
        "results": results,
        "name": "Baseline",
        "hostname": "rack-1",
        "git_hash": "abc",
        "date": date,
    } | others


@pytest.fixture
def old(project):
    """Writes a file of the harness, double-encoded as it does."""
    project.workflow(WORKFLOW)
    return lambda run, name="a.json": project.write(f"old/{name}", json.dumps(json.dumps(run)))


def bring(project, *args, status=0):
    return project.flow("import", "old", "--workflow", "flow.yaml", "--json", *args, status=status)


def stored(project):
    """The benchmarks of the one run there is, by name."""
    (file,) = project.results.glob("runs/*/measurements.json")
    return {benchmark["name"]: benchmark for benchmark in json.loads(file.read_text())["benchmarks"]}


def values(project):
    return {
        (name, each["metric"]): (each["median"], each["unit"], each["better"])
        for name, benchmark in stored(project).items()
        for each in benchmark["measurements"]
    }


def test_the_gate_has_a_past_on_the_first_night(project, old):
    for day in range(1, 13):
        results = result("Submit in order", 20 + day % 3 / 10), result("Submit out order", 30), result("Gone")
        old(old_run(*results, day=day), f"results/Baseline_202503{day:02}_050000.json")
    assert bring(project, "--label", "default").json["new"] == 12

    night = project.run("submit*", "-p", "us=30", status=3)

    gate = json.loads((project.results / "runs" / night.json["id"] / "gate.json").read_text())
    assert {each["benchmark"]: each["verdict"] for each in gate["judgements"]} == {
        "submit/in": "worse",
        "submit/out": "same",
    }


def test_labels_land_on_the_metrics_and_units_of_a_real_run(project, old):
    old(
        old_run(
            result("Submit in order", 21.5),
            result(" Stream\u00a0", 4, lower_is_better=True),
            result("Rows a", 1500, "ms"),
            result("Pool small glibc", 8, "ns"),
        )
    )
    assert bring(project).json["unmatched"] == []

    assert sorted(values(project).values()) == [
        (1.5, "s", "lower"),
        (4, "GB/s", "higher"),
        (8, "ns", "lower"),
        (21.5, "us", "lower"),
    ]
    imported = {(*key, unit, better) for key, (_, unit, better) in values(project).items()}
    measured = project.run().json["measurements"]
    assert imported <= {
        (each["benchmark"], each["metric"], each["unit"], each["better"]) for each in measured
    }


def test_a_run_comes_in_once_however_its_file_is_saved(project, old):
    run = old_run(result("Submit in order"))
    old(run)
    project.write("old/plain.JSON", json.dumps(run, indent=2).replace("\n", "\r\n").encode("utf-8-sig"))
    project.write("old/wide.json", json.dumps(run, ensure_ascii=False).encode("utf-16"))
    old(run | {"date": "2025-03-01 06:00:00+01:00"}, "zone.json")
    old(run | {"date": None}, "Baseline_20250301_050000.json")

    assert bring(project).json.items() >= {"new": 1, "updated": 0}.items()
    assert bring(project).json.items() >= {"new": 0, "updated": 0, "unchanged": 1}.items()
    assert values(project) == {("submit/in", "time"): (20, "us", "lower")}


def test_importing_again_moves_a_run_to_where_it_is_now_sent(project, old):
    old(old_run(result("Submit in order")))
    bring(project)
    assert project.flow("show", "Baseline", "--json").json["status"] == "passed"

    assert bring(project, "--label", "pvc", "--host", "Xeon", "--series", "adapter=l0").json["updated"] == 1

    benchmark = stored(project)["submit/in"]
    assert (benchmark["host"], benchmark["series"]) == ("Xeon", {"device": "gpu", "adapter": "l0"})
    assert (benchmark["tags"], benchmark["versions"]) == (["api"], {"dpcpp": "abc"})
    assert project.flow("show", "pvc", "--json").json["id"].startswith("20250301_050000")


def test_labels_without_a_match_are_listed_and_kept(project, old):
    old(old_run(result("Extra", 2, "s"), result("Rows a", 1, "s"), result("Rows a again", 9, "s")))
    done = project.flow("import", "old", "--workflow", "flow.yaml")
    assert "Extra" in done.stdout
    assert "another label of the same run" in done.stdout
    assert values(project).keys() == {("Extra", "value"), ("Rows a", "value"), ("Rows a again", "value")}
    assert not stored(project)["Extra"]["gated"]

    bring(project, "-p", "more=true")
    assert values(project)["extra", "wall"] == (2, "s", "lower")
    assert [each["label"] for each in bring(project).json["unmatched"]] == ["Rows a", "Rows a again"]
    assert ("extra", "wall") in values(project)


def test_series_choose_between_steps_that_claim_one_label(project, old):
    old(old_run(result("Copy")))
    project.workflow("""
        steps:
          copy:
            matrix: {device: [cpu, gpu]}
            measure: {aliases: [Copy], run: "true", series: {device: "${{ matrix.device }}"}}
    """)
    assert "choose with -p or --series" in bring(project).json["unmatched"][0]["reason"]
    bring(project, "--series", "device=gpu")
    assert values(project) == {("copy[device=gpu]", "wall"): (2e-5, "s", "lower")}


def test_what_the_harness_let_pass_is_a_failure_and_no_number(project, old):
    old(old_run(result("A", math.nan), result("B", 0, "ms"), result("C", passed=False), result("D", 0, "%")))
    bring(project)
    assert values(project) == {("D", "value"): (0, "%", "lower")}
    assert {name for name, benchmark in stored(project).items() if benchmark["error"]} == {"A", "B", "C"}

    old(old_run(day=2), "empty.json")
    assert bring(project).json["failed"] == 2
    assert [project.flow("show", name, "--json").json["status"] for name in ("latest", "latest~1")] == [
        "failed"
    ] * 2


def test_a_dry_run_writes_nothing_and_mixed_sources_are_pointed_out(project, old):
    old(old_run(result("A"), platform={"cpu_info": "Another CPU"}))
    old(old_run(result("A"), name="PR_1"), "b.json")
    done = bring(project, "--dry-run", "--label", "default")
    assert done.json["new"] == 2
    assert "Baseline, PR_1" in done.stderr
    assert "Another CPU" in done.stderr
    assert not project.results.exists()


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"", "bad.json:1:1: not JSON"),
        (b'"{\\"results\\": ["', "in the text that the file's one string holds"),
        (b"\xff\xff\xff\xff\xff", "not JSON"),
        (b"[" * 100_000, "not JSON"),
        (json.dumps(old_run(result("A", "fast"))), "$.results[0].value"),
        (json.dumps(old_run(result("\ud800"))), "not as the harness writes"),
        (json.dumps(old_run() | {"date": "01/02/2025"}), "its date '01/02/2025'"),
    ],
    ids=lambda value: value[:12] if isinstance(value, str) else "bytes",
)
def test_a_bad_file_is_named_and_the_others_come_in(project, old, content, cause):
    old(old_run(result("A")))
    project.write("old/bad.json", content)
    done = bring(project, status=1)
    assert cause in done.stderr
    assert done.json["new"] == 1


def test_other_json_is_passed_over_in_a_folder_and_refused_by_name(project, old):
    project.write("old/data.json", "{}")
    assert "no result file" in bring(project, status=2).stderr
    old(old_run(result("A")))
    assert bring(project).json["new"] == 1
    done = project.flow("import", "old/data.json", "--workflow", "flow.yaml", status=2)
    assert "has no 'results'" in done.stderr


def test_a_bad_alias_is_an_error_before_anything_is_imported(project, old):
    old(old_run(result("A")))
    project.workflow(r"steps: {a: {measure: {run: 'true', aliases: [{label: A, metric: '\2'}]}}}")
    assert "step a: the alias 'A' is not valid" in bring(project, status=2).stderr
    assert not project.results.exists()


def test_items_are_found_by_a_plain_alias_and_come_back_from_an_export(project, old):
    project.workflow(r"""
        steps:
          plain:
            measure: {each: echo a b, aliases: [Old], run: "true", repeat: 1}
          named:
            measure: {each: echo c, name: "case-${{ item }}", aliases: "Was ${{ item }}!", run: "true"}
    """)
    old(old_run(result("Old/a b", 1, "s"), result("Was c!", 2, "s")))
    bring(project)
    assert values(project) == {
        ("plain/a b", "wall"): (1, "s", "lower"),
        ("case-c", "wall"): (2, "s", "lower"),
    }

    shutil.rmtree(project.results)
    project.run()
    project.flow("export", "sycl-harness", "-o", "old/a.json")
    shutil.rmtree(project.results)
    bring(project)
    assert values(project).keys() == {("plain/a b", "wall"), ("case-c", "wall")}


def test_a_series_that_only_a_run_could_tell_is_asked_for(project, old):
    old(old_run(result("bench")))
    project.workflow("""
        steps:
          probe: {run: echo gpu=pvc >> "$FLOW_VALUES"}
          bench: {measure: {run: "true", series: {gpu: "${{ steps.probe.values.gpu }}"}}}
    """)
    assert "give --series gpu=VALUE" in bring(project, status=2).stderr
    bring(project, "--series", "gpu=pvc")
    assert stored(project)["bench"]["series"] == {"gpu": "pvc"}


def test_the_harnesss_published_files(project, samples):
    done = project.flow(
        "import", samples / "sycl-harness", "-ppreset=Full", "-psuites.velocity.opencv=true", "--json"
    )

    assert done.json.items() >= {"new": 3, "matched": 12, "errors": []}.items()
    assert [each["label"] for each in done.json["unmatched"]] == ["llama.cpp Prompt Processing Batched 512"]
    found = project.flow("show", "Baseline_BMG_L0", "--json").json["measurements"]
    (hashtable,) = [each for each in found if each["benchmark"] == "suites/velocity/hashtable"]
    assert (hashtable["median"], hashtable["unit"], hashtable["better"]) == (132.338909, "M keys/s", "higher")


def test_namesakes_get_the_names_that_a_run_gives_them(project, old):
    project.workflow("""
        steps:
          copy:
            matrix: {size: [1, 2]}
            measure: {name: memcpy, aliases: "Copy ${{ matrix.size }}", run: "true", repeat: 1}
    """)
    old(old_run(result("Copy 1"), result("Copy 2")))
    bring(project)

    assert set(stored(project)) == {"memcpy[size=1]", "memcpy[size=2]"}
    assert {each["benchmark"] for each in project.run().json["measurements"]} == {
        "memcpy[size=1]",
        "memcpy[size=2]",
    }
