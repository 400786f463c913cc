"""flow:perfmon and its recipe, against a repository that is laid out as intel/perfmon is."""

import json

import pytest

from support import commit, git

MAP = """\
Family-model,Version,Filename,EventType,Core Type,Native Model ID,Core Role Name
GenuineIntel-6-55-[01234],V1,/SKX/metrics/skx_metrics.json,metrics,,,
GenuineIntel-6-55-[56789ABCDEF],V1,/CLX/metrics/clx_metrics.json,metrics,,,
GenuineIntel-6-8C,V1,/TGL/events/tgl_core.json,core,,,
GenuineIntel-6-A,V1,/SKX/metrics/skx_metrics.json,metrics,,,
GenuineIntel-6-AD,V1,/GNR/events/gnr_core.json,core,,,
GenuineIntel-6-AD,V1,/GNR/metrics/gnr_metrics.json,metrics,,,
GenuineIntel-6-AD,V1,/GNR/metrics/gnr_atom_metrics.json,metrics,0x20,0x000001,Atom
GenuineIntel-6-AD,V0,/GNR/metrics/gnr_retire_latency.json,retire latency,,,"""

# As the real script: it needs its sibling and the checkout, makes --outdir but not its parents,
# and fails on a latency for an event that it does not know.
GENERATOR = """\
import argparse, json, pathlib
import metric

root = pathlib.Path(__file__).resolve().parent.parent
parser = argparse.ArgumentParser()
parser.add_argument("--outdir", type=pathlib.Path, default=root / "scripts" / "perf")
out = parser.parse_args().outdir
out.mkdir(exist_ok=True)
events = {e["EventName"]: e for e in json.loads((root / "GNR/events/gnr_core.json").read_text())["Events"]}
if metric.WITH_LATENCY:
    for name, data in json.loads((root / "GNR/metrics/gnr_retire_latency.json").read_text())["Data"].items():
        if name not in events:
            raise RuntimeError("Failure in model gnr")
        events[name]["RetirementLatencyMean"] = data["MEAN"]
(out / "graniterapids").mkdir()
(out / "graniterapids" / "cache.json").write_text(json.dumps(list(events.values())))
(out / "mapfile.csv").write_text("GenuineIntel-6-AD,v1,graniterapids,core\\n")
"""


def table(formula):
    events = [{"Name": "LOCKS", "Alias": "a"}, {"Name": "LOCKS:retire_latency", "Alias": "b"}]
    return json.dumps({"Metrics": [{"MetricName": "cost", "Formula": formula, "Events": events}]})


def latency(event):
    return {
        "GNR/metrics/gnr_retire_latency.json": json.dumps(
            {"Data": {event: {"MIN": 1, "MAX": 9, "MEAN": 2.5}}}
        )
    }


@pytest.fixture
def perfmon(tmp_path):
    files = {
        "mapfile.csv": MAP.replace("\n", "\r\n"),
        "SKX/metrics/skx_metrics.json": table("1"),
        "CLX/metrics/clx_metrics.json": table("2"),
        "TGL/events/tgl_core.json": "{}",
        "GNR/events/gnr_core.json": json.dumps({"Events": [{"EventName": "LOCKS"}]}),
        "GNR/metrics/gnr_metrics.json": table("a * b"),
        "GNR/metrics/gnr_atom_metrics.json": table("3"),
        "scripts/create_perf_json.py": GENERATOR,
        "scripts/metric.py": "WITH_LATENCY = False\n",
    }
    commit(tmp_path / "perfmon", files | latency("LOCKS"))
    return tmp_path / "perfmon"


def test_tables_are_picked_by_the_map_file(project, perfmon):
    def fetch(cpu, status=0):
        params = ["-p", f"url={perfmon}", "-p", "ref=main", "-p", f"cpu=GenuineIntel-6-{cpu}"]
        return project.run(*params, workflow="flow:perfmon", status=status).step("tables")

    def files(folder):
        return sorted(str(path.relative_to(folder)) for path in folder.rglob("*.json"))

    assert files(fetch("55-7").out) == ["clx_metrics.json"]
    assert "no metric table for GenuineIntel-6-8C-1" in fetch("8C-1", status=1).log.read_text()
    assert files(fetch("AD-1").out) == [
        "atom/gnr_atom_metrics.json",
        "events/gnr_core.json",
        "gnr_metrics.json",
        "gnr_retire_latency.json",
    ]
    project.write("stat", "4,,LOCKS,9,100.00,,\n")
    found = project.flow("trace", "topdown", "stat", "--metrics", "results/published/perfmon", "--json").json
    assert [(node["value"], node["low"], node["high"]) for node in found["metrics"]] == [(10, 4, 36)]


def test_the_recipe_shows_what_a_branch_does_to_the_generated_tables(project, perfmon):
    def compare(status=0):
        params = ["-p", f"repo={perfmon}", "-p", "ref=latency"]
        return project.run(*params, workflow="flow:recipes/perfmon-diff", status=status)

    git(perfmon, "switch", "-c", "latency")
    commit(perfmon, {"scripts/metric.py": "WITH_LATENCY = True\n"})
    compare()
    shown = (project.results / "published/perfmon-diff/diff.txt").read_text()
    assert all(word in shown for word in ("cache.json", "LOCKS", "RetirementLatencyMean", "2.5"))
    assert "mapfile" not in shown

    commit(perfmon, latency("NO_SUCH_EVENT"))
    failed = compare(status=1).step("tables/generate[revision=ref]")
    assert "Failure in model" in failed.log.read_text()
