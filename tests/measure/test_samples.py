"""The parsers on outputs of the real programs."""

import pytest

from engine.measure.parsers import rules
from engine.measure.parsers.readings import ParseError

# The format, the file, how many values it holds, and some of them by position or name.
EXPECTED = [
    ("compute-benchmarks", "suites/compute-benchmarks/submit-kernel.csv", 1, {"time": "16.339 us lower"}),
    ("compute-benchmarks", "suites/compute-benchmarks/stream-memory.csv", 1, {0: "3.067 GB/s higher"}),
    ("compute-benchmarks", "suites/compute-benchmarks/vector-sum.csv", 1, {0: "861.843 GB/s higher"}),
    (
        "compute-benchmarks",
        "suites/compute-benchmarks/many-rows-mixed-units.csv",
        8,
        {0: "1697.023 us lower", 7: "468.114 GB/s higher"},
    ),
    ("velocity", "suites/velocity/hashtable.txt", 1, {0: "305.024214 M keys/s higher"}),
    ("velocity", "suites/velocity/sobel-filter.txt", 1, {0: "676.627 ms lower"}),
    ("velocity", "suites/velocity/svm.txt", 1, {0: "0.1339 s lower"}),
    ("velocity", "suites/velocity/quicksilver-tail.txt", 1, {0: "117.67 MMS/CTT higher"}),
    (
        "sycl-bench",
        "suites/sycl-bench/19-columns-pass.csv",
        2,
        {0: "223.569 ms lower", 1: "223.942 ms lower"},
    ),
    (
        "sycl-bench",
        "suites/sycl-bench/31-columns-no-header.csv",
        3,
        {0: "227.078 ms lower", 2: "6.213 ms lower"},
    ),
    (
        "llama-bench",
        "suites/llama-bench/sycl-build-4073.csv",
        6,
        {"tg128 n_batch=128": "61.448345 token/s higher"},
    ),
    ("llama-bench", "cpu-stack/llama-bench.csv", 2, {"pp64": "3474.8033 token/s higher"}),
    ("llama-bench", "cpu-stack/llama-bench.json", 2, {"tg16": "3022.0195 token/s higher"}),
    ("llama-bench", "cpu-stack/llama-bench.jsonl", 2, {"pp64": "4255.389086 token/s higher"}),
    ("llama-bench", "cpu-stack/llama-bench.md", 2, {"pp64": "4056.45 token/s higher"}),
    ("google-benchmark", "suites/umf/one-row.csv", 1, {0: "13528.2 ns lower"}),
    ("google-benchmark", "suites/umf/twelve-rows.csv", 12, {0: "90.8407 ns lower", 11: "3238.26 ns lower"}),
    (
        "google-benchmark",
        "suites/umf/memory-counters.csv",
        2,
        {0: "4644.28 ns lower", 1: "0.0649491 % lower"},
    ),
    ("google-benchmark", "cpu-stack/gbench.json", 4, {"BM_malloc/64": "23.02199 ns lower"}),
    ("google-benchmark", "cpu-stack/gbench.csv", 4, {0: "18.2569 ns lower", 2: "0.0641272 us lower"}),
    ("google-benchmark", "cpu-stack/gbench.txt", 4, {0: "15 ns lower", 2: "0.079 us lower"}),
    (
        "hyperfine",
        "cpu-stack/hyperfine.json",
        2,
        {"./k 1": "0.404425 s lower", "./k 100": "0.503504 s lower"},
    ),
    ("gromacs", "suites/gromacs/mdrun-stderr-rf.txt", 3, {"performance": "625.268 ns/day higher"}),
    (
        "gromacs",
        "suites/gromacs/md-log-48-ranks.txt",
        3,
        {"core_time": "61455.034 s lower", "wall_time": "1280.316 s lower"},
    ),
    ("gromacs", "cpu-stack/gromacs-md.log", 3, {"performance": "106.096 ns/day higher"}),
    ("gromacs", "cpu-stack/gromacs-stderr.txt", 3, {"wall_time": "1.63 s lower"}),
    ({"format": "gromacs", "select": "Force"}, "cpu-stack/gromacs-md.log", 1, {0: "1.068 s lower"}),
    ("benchdnn", "suites/benchdnn/sum-three-problems.txt", 1, {0: "0.42028881 ms lower"}),
    ("benchdnn", "suites/benchdnn/graph-short-template.txt", 1, {0: "0.342391 ms lower"}),
    ("benchdnn", "suites/benchdnn/sum-skipped-head.txt", 1, {0: "0.1967084 ms lower"}),
    ("benchdnn", "suites/benchdnn/matmul-2026.txt", 1, {0: "0.0813049 ms lower"}),
    (
        "perf-stat",
        "cpu-stack/perf-stat.txt",
        5,
        {"task-clock": "372.78 ms lower", "elapsed": "0.384380404 s lower"},
    ),
    ("perf-stat", "cpu-stack/perf-stat.csv", 4, {"task-clock": "449.33 ms lower"}),
    ("perf-stat", "cpu-stack/perf-stat.json", 4, {"page-faults": "1588 lower"}),
    ("perf-stat", "perf-stat/locale-de.txt", 3, {"page-faults": "16465 lower"}),
    ("perf-stat", "perf-stat/interval.csv", 3, {"page-faults": "58 lower"}),
    ("perf-stat", "perf-stat/spr-default.jsonl", 7, {"tma_retiring": "15.251513 % higher"}),
]


def parse(samples, rule, file):
    return rules.parse_first(rules.rules_from(rule)[0], [samples / file])


@pytest.mark.parametrize(("rule", "file", "count", "expected"), EXPECTED, ids=[case[1] for case in EXPECTED])
def test_real_output(samples, rule, file, count, expected):
    values = parse(samples, rule, file)

    assert len(values) == count
    by_key = dict(enumerate(values)) | {value.name: value for value in values}
    for key, written in expected.items():
        number, *unit, better = written.split()
        assert by_key[key].value == pytest.approx(float(number), rel=1e-6)
        assert (by_key[key].unit, by_key[key].better) == (" ".join(unit), better)


@pytest.mark.parametrize(
    ("rule", "file", "message"),
    [
        ("sycl-bench", "suites/sycl-bench/19-columns-fail.csv", "3D_H2D_Strided: verification: FAIL"),
        ("gromacs", "suites/gromacs/md-log-unfinished.txt", "did not finish"),
        ("google-benchmark", "cpu-stack/gbench-error.json", "BM_fails: no device"),
    ],
)
def test_real_failure(samples, rule, file, message):
    with pytest.raises(ParseError, match=message):
        parse(samples, rule, file)
