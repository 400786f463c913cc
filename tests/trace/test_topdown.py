import json
import math

import pytest

from engine.measure.perf_stat import Count, PerfStat
from engine.trace.topdown.evaluate import Analysis, select
from engine.trace.topdown.events import identify, in_perf_spelling
from engine.trace.topdown.formulas import FormulaError, calculate, parse
from engine.trace.topdown.nodes import tree
from engine.trace.topdown.tables import load_tables


@pytest.fixture
def evaluate(tmp_path):
    def evaluate(tables, counts, elapsed=None, **constants):
        for number, table in enumerate(tables):
            (tmp_path / f"{number}.json").write_text(json.dumps(table))
        loaded = load_tables([tmp_path])
        counts = [Count(*count) for count in counts.items()] if isinstance(counts, dict) else counts
        analysis = Analysis(loaded, PerfStat(counts, elapsed=elapsed), constants, "cpu_core")
        return {node.name: node for node in analysis.nodes(select(loaded, [], None))}

    return evaluate


def metric(name, formula, **more):
    return {"MetricName": name, "MetricExpr": formula} | more


@pytest.mark.parametrize(
    ("formula", "value"),
    [
        ("2 + 3 * 4 - 1e1", 4),
        ("8 / 4 / 2 - 1 - 1", -1),
        ("-2 * -3", 6),
        ("7.9 % 4", 3),
        ("0.3 > 0.1 & 0.1 > 0.2", 0),
        ("1 | 1 & 0", 1),
        ("1 ^ 1 | 0", 0),
        ("2 > = 2 && 1 <= 0 || 1", 1),
        ("1 if 0 else 2 if 0 else 3", 3),
        ("1 + 1 if 2 > 1 else 5", 2),
        ("1 if NaN else 2", 1),
        ("d_ratio(1, 0) + min(1, 2)", 1),
        ("max(1 / 0, 0)", 0),
        ("max(0, 1 / 0)", math.nan),
        ("1 % 0", math.nan),
        ("4k_aliasing + iffy + nanos", 30),
    ],
)
def test_formulas_mean_what_they_mean_to_perf(formula, value):
    assert calculate(parse(formula), lambda _: 10) == pytest.approx(value, nan_ok=True)


@pytest.mark.parametrize("formula", ["__import__('os')", "a +", "a ** 2", "a == b", "exp(a)", "min(a)", ""])
def test_what_is_no_formula_is_refused(formula):
    with pytest.raises(FormulaError):
        parse(formula)


@pytest.mark.parametrize(
    ("native", "printed"),
    [
        ("UOPS_ISSUED.ANY:c1:e1", "cpu/uops_issued.any,edge,cmask=0x1/"),
        ("PERF_METRICS.RETIRING", "topdown-retiring"),
        ("TOPDOWN.SLOTS:perf_metrics", "slots"),
        ("INST_RETIRED.ANY_P:SUP", "cpu/INST_RETIRED.ANY_P/kpp"),
        ("A.B:retire_latency", "cpu/A.B/R"),
        ("TSC", "msr/tsc/"),
    ],
)
def test_spellings_of_one_event(native, printed):
    assert identify(in_perf_spelling(native)) == identify(printed)


def test_events_that_differ_in_any_part_stay_apart():
    events = ["A.B", "A.C", "A.B:k", "A.B:R", "cpu/A.B,cmask=1/", "cpu/A.B,cmask=2/", "cpu_atom/A.B/"]

    assert len(set(map(identify, events))) == len(events)


def test_the_tree_with_thresholds_and_what_is_missing(project):
    percent = {"ScaleUnit": "100%"}
    below = "TopdownL2;tma_L2_group;tma_back_group"
    table = [
        metric("tma_memory", "m / slots", MetricGroup=below, MetricThreshold="tma_back > 0.2", **percent),
        metric("tma_core", "max(tma_back - c / slots, 0)", MetricGroup=below, **percent),
        metric(
            "tma_front", "f / slots", MetricGroup="TopdownL1", MetricThreshold="tma_front > 0.2", **percent
        ),
        metric("tma_back", "be\\-bound / slots", MetricGroup="TopdownL1", **percent),
    ]
    project.write("t.json", json.dumps(table))
    counts = {"TOPDOWN.SLOTS": 1000, "be-bound": 600, "f": 100, "m": 450, "c": "<not counted>"}
    project.write("stat", "".join(f"{count};;{event};9;100.00;;\n" for event, count in counts.items()))

    text = project.flow("trace", "topdown", "stat", "--metrics", "t.json", "--level", "2").stdout
    events = project.flow(
        "trace", "topdown", "--events", "--metrics", "t.json", "-M", "tma_back_group"
    ).stdout

    assert text.splitlines()[1:] == [
        "tma_back       60.0  %",
        "  tma_memory   45.0  %  over its threshold",
        "  tma_core        -  %  needs c (not counted)",
        "tma_front      10.0  %",
    ]
    assert events.splitlines() == ["tma_core: be-bound slots c", "tma_memory: m slots"]


def test_a_bad_formula_is_an_error_that_names_it(project):
    project.write("t.json", json.dumps([metric("m", "__import__('os').system('touch ran')")]))
    project.write("stat", "1,,a,9,100.00,,\n")
    assert (
        "m: bad formula in t.json"
        in project.flow("trace", "topdown", "stat", "--metrics", "t.json", status=2).stderr
    )
    assert not (project.root / "ran").exists()


def test_bad_formulas_spoil_only_themselves(evaluate):
    table = [metric("a", "b"), metric("b", "a"), metric("c", "#nope"), metric("d", "1" + " + 1" * 5000)]
    nodes = evaluate([[*table, metric("fine", "x / 2"), metric("zero", "x / 0")]], {"x": 4})

    assert "a → b → a is a circle" in nodes["a"].problem
    assert "no literal #nope" in nodes["c"].problem
    assert "too deeply" in nodes["d"].problem
    assert (nodes["fine"].value, nodes["zero"].value) == (2, None)


def test_constants_come_from_the_caller_and_only_the_branch_taken_counts(evaluate):
    table = [
        [metric("m", "(a if #SMT_on else b) / duration_time if has_event(b) else 7", ScaleUnit="1e-3kHz")]
    ]

    assert evaluate(table, {"b": 8000}, 2)["m"].missing == ["--set smt_on=…"]
    assert evaluate(table, {"b:u": 8000}, 2, smt_on=0)["m"].value == 4
    assert evaluate(table, {"a": 1})["m"].value == 0.007


def test_each_kind_of_core_has_its_own_metrics_and_counts(evaluate):
    table = [metric(f"ipc_{pmu}", "instructions / cycles", Unit=f"cpu_{pmu}") for pmu in ("core", "atom")]
    counts = {
        "cpu_core/instructions/": 8,
        "cpu_core/cycles/": 2,
        "cpu_atom/instructions/": 3,
        "cpu_atom/cycles/": 3,
    }
    assert [node.value for node in evaluate([table], counts).values()] == [4, 1]


def test_a_repeated_event_is_taken_from_the_metrics_own_group(evaluate):
    listed = [("a", 10, 30), ("clk", 100, 30), ("b", 10, 60), ("x", 1, 60), ("clk", 200, 60)]
    counts = [Count(event, value, running=running) for event, value, running in listed]

    nodes = evaluate([[metric("ma", "a / clk"), metric("mb", "b / clk")]], counts)

    assert [(node.value, node.running) for node in nodes.values()] == [(0.1, 30), (0.05, 60)]


NATIVE = {
    "Metrics": [
        {
            "MetricName": "Split_Loads",
            "LegacyName": "metric_TMA_....Split_Loads(%)",
            "ParentCategory": "L1_Bound",
            "Level": 4,
            "UnitOfMeasure": "percent",
            "Events": [
                {"Name": "SPLIT.LOADS", "Alias": "a"},
                {"Name": "SPLIT.LOADS:retire_latency", "Alias": "b"},
                {"Name": "CPU_CLK_UNHALTED.THREAD", "Alias": "c"},
            ],
            "Constants": [{"Name": "100", "Alias": "d"}],
            "Formula": "d * ( a * b / c )",
            "Threshold": {
                "ThresholdMetrics": [
                    {"Alias": "a", "Value": "metric_TMA_....Split_Loads(%)"},
                    {"Alias": "b", "Value": "metric_TMA_..L1_Bound(%)"},
                ],
                "Formula": "a > 4 & b > 10",
            },
        }
    ]
}
LATENCIES = {"Data": {"SPLIT.LOADS": {"MIN": 1, "MAX": 40, "MEAN": 4.5}}}
EVENTS = [
    {
        "EventName": "SPLIT.LOADS",
        "RetirementLatencyMin": 1,
        "RetirementLatencyMax": 40,
        "RetirementLatencyMean": 4.5,
    }
]


@pytest.mark.parametrize(
    ("latencies", "sampled", "expected"),
    [
        (LATENCIES, {}, (4.5, 1, 40, None)),
        (EVENTS, {"cpu/SPLIT.LOADS/R": 0}, (4.5, 1, 40, None)),
        (LATENCIES, {"SPLIT.LOADS:R": 3}, (3, None, None, False)),
        ([], {"SPLIT.LOADS:R": 0}, (None, None, None, None)),
    ],
)
def test_retirement_latencies_stand_in_where_none_was_sampled(evaluate, latencies, sampled, expected):
    node = evaluate([NATIVE, latencies], {"SPLIT.LOADS": 10, "cycles": 1000} | sampled)["Split_Loads"]
    assert (node.value, node.low, node.high, node.flagged) == pytest.approx(expected)


def test_figures_that_perf_printed_form_a_tree(read):
    figures = {"tma_core_bound": 12, "tma_retiring": 81, "tma_backend_bound": 15, "tma_info_ipc": 2}
    lines = [f",,,,,{value},%  {name}\n" for name, value in figures.items()]

    nodes = tree(read("".join(["1,,slots,9,100.00,,\n", *lines])))

    assert [(node.name, node.level, node.flagged) for node in nodes] == [
        ("tma_retiring", 1, True),
        ("tma_backend_bound", 1, False),
        ("tma_core_bound", 2, False),
        ("tma_info_ipc", 0, None),
    ]
