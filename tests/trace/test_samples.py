"""Other programs' outputs give the values that their indexes list."""

import pytest

from engine.errors import FlowError
from engine.measure.perf_stat import read_perf_stat
from engine.trace.readers import summarize
from engine.trace.topdown.evaluate import Analysis, select
from engine.trace.topdown.tables import load_tables

# A key is a field of the summary, or (the end of a row's or counter's name, its field).
EXPECTED = {
    "unitrace/device-timing-dpc-gemm.txt": {
        "device_ns": 97642160, ("__GEMM", "calls"): [4], ("__GEMM", "total_ns"): [89769760],
        ("SIMD", "value"): [32],
    },
    "unitrace/api-timing-ze-gemm.txt": {
        "host_ns": 31574184, "rows": 30, ("zeCommandQueueSynchronize", "total_ns"): [29482351],
    },
    "unitrace/device-timing-opencl.txt": {"device_ns": 46625120, ("GEMM", "total_ns"): [44280640]},
    "unitrace/device-timeline-excerpt.txt": {"rows": 3, ("", "total_ns"): [9440, 6560, 2080]},
    "unitrace/metric-query-old-layout.txt": {
        "device_ns": 22017040, ("{64; 8; 1}]", "total_ns"): [4731360 + 4503360],
        ("XVE_ACTIVE", "low"): [90.354, 6.89741e-06],
    },
    "unitrace/onetrace-device-timing-verbose.txt": {
        ("GEMM[SIMD32, {1024, 1024, 1}, {0, 0, 0}]", "total_ns"): [172101915],
    },
    "unitrace/onetrace-kernel-submission.txt": {("GEMM", "total_ns"): [169770832]},
    "unitrace/device-timing-empty-reconstructed.txt": {"wall_ns": 1008344251, "rows": 0},
    "unitrace/kernel-submission-reconstructed.txt": {
        "device_ns": 4000000, ("axpy<float, 4>", "total_ns"): [3000000],
    },
    "unitrace/metric-query-reconstructed.csv": {("GpuTime", "low"): [740000], ("GpuTime", "high"): [750000]},
    "unitrace/metric-sampling-reconstructed.csv": {("", "calls"): [2], ("GpuTime", "samples"): [3]},
    "unitrace/chrome-trace-reconstructed.json": {"device_ns": 1490500, ("1}]", "calls"): [2]},
    "unitrace/chrome-trace-unterminated-reconstructed.json": {"device_ns": 750000, "truncated": True},
    "xpti/collector-reconstructed.json": {
        "device_ns": 0, ("", "calls"): [1, 1, 2, 2, 1], ("piQueueFinish", "total_ns"): [1500000],
        ("axpy_kernel", "kind"): ["task"],
    },
    "xpti/collector-table-reconstructed.csv": {
        ("axpy_kernel", "total_ns"): [2 * 45000], ("piQueueFinish", "total_ns"): [1500000],
    },
    "xpti/collector-stack-reconstructed.txt": {
        ("handler cost", "value"): [212.357143], ("events", "value"): [14],
        ("piQueueFinish", "total_ns"): [1500000], ("main", "self_ns"): [20000],
    },
    "xpti/sycl-prof-reconstructed.json": {("", "total_ns"): [40000, 60000], "truncated": False},
    "xpti/sycl-trace-ur-compact.txt": {
        "calls": 52, ("urEnqueueUSMMemcpy", "calls"): [2], ("an error", "value"): [52 - 49],
    },
    "zello-metrics/query-verbose-reconstructed.txt": {
        ("GpuTime", "value"): [12480], ("XVE_ACTIVE", "value"): [3.52564], ("passed", "value"): [1],
    },
    "zello-metrics/stream-verbose-reconstructed.txt": {
        ("MHz", "samples"): [2], ("MHz", "high"): [1600], ("MHz", "low"): [1500],
    },
    "zello-metrics/query-default-verbosity-reconstructed.txt": {("", "value"): [1]},
    "cpu-stack/sycl-trace-ur.txt": {"calls": 150, ("urEnqueueKernelLaunch", "calls"): [4]},
    "cpu-stack/sycl-trace-sycl.txt": {"calls": 9},
    "cpu-stack/perf-script.txt": {("samples", "value"): [35], ("4096>::relax", "self_ns"): [22 * 10101010]},
    "cpu-stack/perf-script-sycl.txt": {("samples", "value"): [51, 49, 2], ("threads", "value"): [2]},
    "cpu-stack/perf-stat.txt": {("task-clock", "value"): [372.78], ("elapsed", "value"): [0.384380404]},
    "cpu-stack/perf-stat.csv": {("task-clock", "value"): [449.33], ("cycles", "status"): ["not supported"]},
    "cpu-stack/perf-stat-repeat.csv": {("task-clock", "value"): [348.89], ("task-clock", "variance"): [3.48]},
    "cpu-stack/perf-stat.json": {("task-clock", "value"): [349.252765], ("page-faults", "value"): [1588]},
    "perf-stat/tgl-multiplexed-repeated-events.txt": {
        ("THREAD", "value"): [14159441, 14324185, 14599955, 14591940],
        ("utilized_0", "value"): [16.6], ("utilized_0", "running"): [34.73],
    },
    "perf-stat/default-with-topdown-group.txt": {
        ("task-clock", "value"): [21.38], ("tma_backend_bound", "value"): [45.8],
    },
    "perf-stat/spr-default.jsonl": {("cycles", "value"): [48433482], ("backend_bound", "value"): [69.950631]},
    "perf-stat/hybrid-default.csv": {
        ("cpu_core/cycles/", "value"): [6766433], ("tma_frontend_bound", "value"): [None, 41.3],
        ("tma_frontend_bound", "scope"): ["cpu_core", "cpu_atom"],
    },
    "perf-stat/locale-de.txt": {
        ("task-clock", "value"): [92.21], ("page-faults", "value"): [16465], "wall_ns": 103080400,
    },
    "perf-stat/locale-fr-repeat.txt": {("page-faults", "value"): [16467], ("elapsed", "value"): [0.10189]},
    "perf-stat/locale-de-broken.csv": {("", "value"): [86.29, 16467, None]},
    "perf-stat/locale-de-broken.jsonl": {("page-faults", "value"): [16468]},
    "perf-stat/repeat-semicolon.csv": {
        ("task-clock", "value"): [205.91], ("task-clock", "variance"): [19.65],
    },
}  # fmt: skip


@pytest.mark.parametrize("name", EXPECTED)
def test_sample(samples, name):
    summary = summarize({samples / name: "auto"})

    def found(key):
        if key == "calls":
            return sum(row.calls for row in summary.rows)
        if isinstance(key, str):
            return len(summary.rows) if key == "rows" else getattr(summary, key)
        entries = [entry for entry in [*summary.rows, *summary.counters] if entry.name.endswith(key[0])]
        return [getattr(entry, key[1]) for entry in entries if hasattr(entry, key[1])]

    assert {key: found(key) for key in EXPECTED[name]} == EXPECTED[name]


@pytest.mark.parametrize(("suffix", "first"), [("txt", 58), ("csv", 57), ("jsonl", 55)])
def test_intervals(samples, suffix, first):
    path = samples / f"perf-stat/interval.{suffix}"
    counts = read_perf_stat(path.read_text().splitlines(), "f").counts
    assert [count.value for count in counts if count.event == "page-faults"] == [first, None, 1]
    assert summarize({path: "auto"}).counters[1].value == first + 1


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("zello-metrics/bad-device-reconstructed.txt", "queryTest failed: Unsupported Configuration"),
        ("zello-metrics/unknown-test-reconstructed.txt", "no verdict.*query_test not available"),
        ("zello-metrics/unknown-group-reconstructed.txt", "no verdict.*NoSuchGroup"),
        ("xpti/subscriber-callbacks.txt", "no trace format"),
        ("cpu-stack/gbench.csv", "no trace format"),
        ("cpu-stack/llama-bench.json", "no trace format"),
    ],
)
def test_broken_sample(samples, name, message):
    with pytest.raises(FlowError, match=message):
        summarize({samples / name: "auto"})


@pytest.mark.parametrize(
    ("counts", "table", "expected"),
    [
        ("tgl-topdown-l1", "tgl-metrics-linux-6.1",
         {"retiring": 25.490, "backend_bound": 44.300, "frontend_bound": 24.254, "bad_speculation": 5.956}),
        ("tgl-backend-bound-group", "tgl-metrics-linux-6.1", {"core_bound": 24.902, "memory_bound": 17.454}),
        ("adl-hybrid-topdown-l1", "adl-metrics-linux-6.12",
         {"retiring": 9.218, "backend_bound": 30.464, "frontend_bound": 51.638, "bad_speculation": 8.681}),
        ("mtl-split-loads-retire-latency", "mtl-metrics-linux-6.12", {"split_loads": 1.611}),
    ],
)  # fmt: skip
def test_topdown_gives_what_perf_printed(samples, counts, table, expected):
    stat = read_perf_stat((samples / f"perf-stat/{counts}.txt").read_text().splitlines(), counts)
    tables = load_tables([samples / f"perfmon/{table}.json"])

    nodes = Analysis(tables, stat, {}, "cpu_core").nodes(select(tables, [], None))

    computed = {node.name: node.value for node in nodes if node.pmu != "cpu_atom"}
    printed = {metric.name: metric.value for metric in stat.metrics if metric.pmu != "cpu_atom"}
    for name, value in expected.items():
        assert round(computed[f"tma_{name}"], 3) == value
        assert round(computed[f"tma_{name}"], 1) == printed[f"tma_{name}"]


def test_every_table_loads(samples):
    folder = samples / "perfmon"
    native = load_tables([folder / "gnr-native-metrics.json", folder / "gnr-retire-latency.json"])
    generated = load_tables(
        [folder / "gnr-perf-format-metrics.json", folder / "gnr-perf-events-with-latency.json"]
    )

    assert (len(native.metrics), len(generated.metrics)) == (8, 5)
    assert native.latencies["mem_inst_retired.lock_loads"] == (36.81, 15, 2460)
    assert generated.latencies["mem_inst_retired.lock_loads"].mean == 63.76
    for tables in (native, generated, load_tables([folder / "grammar-examples-linux-6.12.json"])):
        analysis = Analysis(tables, read_perf_stat(["1,,x,1,100.00,,"], "f"), {}, "cpu_core")
        assert all(node.events and not node.problem for node in analysis.nodes(select(tables, [], None)))
