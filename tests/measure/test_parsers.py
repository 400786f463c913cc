"""Every parser, on outputs written for these tests in the shape of the real ones."""

import json

import pytest

from engine.errors import FlowError
from engine.measure.parsers import rules
from engine.measure.parsers.text import clean

TIME = r"took (?P<value>\S+) (?P<unit>\w+)"
GBENCH_CSV = (
    "name,iterations,real_time,cpu_time,time_unit,"
    "bytes_per_second,items_per_second,label,error_occurred,error_message"
)
COMPUTE = "TestCase,Mean,Median,StdDev,Min,Max,Type\n"
SYCL_BENCH = "# Benchmark name,Verification,run-time-mean,run-time-median,run-time-min\n"
BENCHDNN = "Output template: perf,%engine%,%prb%,%-time%,%0time%\n"
GROMACS = (
    "   Core t (s)   Wall t (s)  (%)\n       Time:   8.000   2.000  400.0\nPerformance:   43.200   0.556\n"
)


def gbench(*rows):
    return json.dumps({"context": {"load_avg": [1]}, "benchmarks": rows}, indent=2)


def parse(rule, text):
    (checked,) = rules.rules_from(rule)
    return {v.name: (v.value, v.unit, v.better) for v in rules.parse(checked, clean(text.encode()))}


GOOD = [
    (
        {"csv": "value", "unit": "s"},
        'name,value\na,1\nb,2\nc,3\nd,4\n"two\nlines",5\n',
        {n: (v, "s", "lower") for v, n in enumerate([*"abcd", "two lines"], 1)},
    ),
    ({"regex": r"real\s+(\S+)"}, "real\t1m30.250s\n", {"value": (90.25, "s", "lower")}),
    ({"regex": r"real\s+(\S+)", "unit": "ms"}, "real\t0m1,234s\n", {"value": (1234, "ms", "lower")}),
    ({"regex": "took (.+)"}, "took 1h 2min\n", {"value": (3720, "s", "lower")}),
    ({"regex": "took (.+)", "unit": "s"}, "took 12.5 ms ± 0.3 ms\n", {"value": (0.0125, "s", "lower")}),
    ({"regex": "took (.+)", "unit": "s"}, "took 250 millis\n", {"value": (0.25, "s", "lower")}),
    ({"regex": "took (.+)", "unit": "op", "better": "lower"}, "took 3 goes\n", {"value": (3, "op", "lower")}),
    ("json", '{"value": 1, "unit": "ms", "better": "Higher"}\n', {"value": (1, "ms", "higher")}),
    ({"json": "[?!e].t", "unit": "s"}, '[{"t": 1, "e": null}, {"e": "x"}]\n', {"value": (1, "s", "lower")}),
    ({"json": "[?t].t", "unit": "s"}, '[{"t": 1}, {"t": null}]\n', {"value": (1, "s", "lower")}),
    ({"regex": TIME}, "took 12.5 µs\n", {"value": (12.5, "us", "lower")}),
    (
        {"regex": r"^(?P<name>\w+): (?P<value>\S+) (?P<unit>\S+)$"},
        "copy: 3e1 GB/s\nwait: 2 msec\n",
        {"copy": (30, "GB/s", "higher"), "wait": (2, "ms", "lower")},
    ),
    ({"regex": TIME}, "took 1 s\ntook 3000 ms\ntook 8 s\n", {"value": (3, "s", "lower")}),
    ({"regex": TIME, "match": "last", "name": "t"}, "took nan s\ntook 8 s\n", {"t": (8, "s", "lower")}),
    ({"regex": r"took (?P<value>\S+) (?P<unit>\S+)"}, "It took 3 ms.\n", {"value": (3, "ms", "lower")}),
    ({"csv": 1024, "unit": "s"}, "name,512,1024\na,1,2\n", {"a": (2, "s", "lower")}),
    ({"regex": r"took (\S+)", "unit": "ms"}, "took 0.25s\n", {"value": (250, "ms", "lower")}),
    ({"json": "a.b", "unit": "s"}, '{\n "a": {\n  "b": 1.5\n }\n}\n', {"value": (1.5, "s", "lower")}),
    ({"json": "t", "unit": "s"}, '{"t": 1}\n{"other": 0}\nlog: {"t": 3}\n', {"value": (2, "s", "lower")}),
    (
        "json",
        '[{"name": "x", "value": 4, "unit": "MiB/s"}, {"name": "y", "value": "2 ms"}]\n',
        {"x": (4, "MiB/s", "higher"), "y": (2, "ms", "lower")},
    ),
    (
        {"json": "s", "better": "higher"},
        '{"s": {"a": 1, "b": 2}}\n',
        {"a": (1, "", "higher"), "b": (2, "", "higher")},
    ),
    (
        "csv",
        "Results\n\nName;Value;Unit\na;1,5;ms\n;;\nb;1,234;s\n",
        {"a": (1.5, "ms", "lower"), "b": (1.234, "s", "lower")},
    ),
    (
        {"csv": {"value": "time", "name": ["op", "n"]}},
        'op,n,Time (ns)\n"a,b",1,10\nc,2,20\n',
        {"a,b 1": (10, "ns", "lower"), "c 2": (20, "ns", "lower")},
    ),
    (
        "google-benchmark",
        gbench(
            *({"name": "A", "run_type": "iteration", "real_time": t, "time_unit": "us"} for t in (1, 2, 9)),
            {
                "name": "A_mean",
                "run_name": "A",
                "run_type": "aggregate",
                "aggregate_name": "mean",
                "real_time": 4,
            },
            {
                "name": "B_median",
                "run_name": "B",
                "run_type": "aggregate",
                "aggregate_name": "median",
                "real_time": 7,
                "time_unit": "ns",
            },
        ),
        {"A": (2, "us", "lower"), "B": (7, "ns", "lower")},
    ),
    (
        {"format": "google-benchmark", "name": "time"},
        f'{GBENCH_CSV},"memory_overhead"\n"pool/64",5,1e+03,900,ns,,,,,,0\n',
        {"time": (1000, "ns", "lower"), "time:memory_overhead": (0, "%", "lower")},
    ),
    (
        "google-benchmark",
        f'{GBENCH_CSV}\n"rolling_mean",5,3,2,ms,,,,,\n',
        {"rolling_mean": (3, "ms", "lower")},
    ),
    (
        {"format": "google-benchmark", "select": "*:bytes_per_second"},
        "BM_copy<int, 2>/8   1.50 ns   1.40 ns   4000 bytes_per_second=2Ki/s\n",
        {"BM_copy<int, 2>/8:bytes_per_second": (2048, "B/s", "higher")},
    ),
    (
        "hyperfine",
        '{"results": [{"command": "a", "mean": 0.5, "median": 0.4, "exit_codes": [0]}]}\n',
        {"a": (0.5, "s", "lower")},
    ),
    (
        "hyperfine",
        "command,mean,stddev,median\nsleep 1,1.002,0.1,1.001\n",
        {"sleep 1": (1.002, "s", "lower")},
    ),
    (
        "hyperfine",
        "Benchmark 1: ls -l\n  Time (mean ± σ):     843.1 µs ±  0.1 µs\n",
        {"ls -l": (843.1, "us", "lower")},
    ),
    (
        "compute-benchmarks",
        COMPUTE + "Sum(api=sycl n=2),8.1,8.250,inf,7,9,[GPU],bw [GB/s]\n",
        {"bandwidth": (8.25, "GB/s", "higher")},
    ),
    (
        "compute-benchmarks",
        "A(x=1),1,2,1%,1,3,[CPU],[us]\nB(x=1),4,5,1%,1,6,[CPU],[count]\n",
        {"A(x=1)": (2, "us", "lower"), "B(x=1)": (5, "count", "lower")},
    ),
    (
        "velocity",
        "Model time = 01:00:00,  elapsed: 90 msec\nModel time = 02:00:00,  elapsed: 200 msec\n",
        {"time": (200, "ms", "lower")},
    ),
    ("velocity", "dl-mnist - total time for whole calculation: 2.5 s\n", {"time": (2.5, "s", "lower")}),
    ("velocity", "Avg workload time = 201.5 ms\n", {"time": (201.5, "ms", "lower")}),
    ("sycl-bench", SYCL_BENCH + "Add_fp32,PASS,0.5,0.25,0.1\n", {"Add_fp32": (250, "ms", "lower")}),
    (
        "llama-bench",
        'n_threads,n_prompt,n_gen,avg_ts\n"1","8","0","10.5"\n"2","8","4","20.5"\n',
        {"pp8 n_threads=1": (10.5, "token/s", "higher"), "pp8+tg4 n_threads=2": (20.5, "token/s", "higher")},
    ),
    (
        "gromacs",
        "  Conserved energy drift: -9e-03 kJ/mol/ps per atom\n" + GROMACS,
        {
            "performance": (43.2, "ns/day", "higher"),
            "wall_time": (2, "s", "lower"),
            "core_time": (8, "s", "lower"),
        },
    ),
    (
        "benchdnn",
        BENCHDNN + "perf,gpu,--x=1,2 8x8,0.1,0.25\nperf,gpu,4x4,0.1,0.5\n",
        {"time": (0.75, "ms", "lower")},
    ),
    (
        "perf-stat",
        "12.50,msec,task-clock,12500000,100.00,,\n<not supported>,,cycles,0,100.00,,\n",
        {"task-clock": (12.5, "ms", "lower")},
    ),
]

BAD = [
    *(
        ({"regex": "took (.+)", "unit": "s"}, f"took {written}\n", f"'{written}' is not a number")
        for written in ("0x1F", "1_000", "1/2", "1.5D+03", "12 ms (3 runs)")
    ),
    *(
        ({"regex": "took (.+)", "unit": unit}, "took 1.5k\n", "'k', which does not convert")
        for unit in ("s", "kIOPS", "Melem/s", "MB")
    ),
    ({"regex": "took (.+)", "unit": "s"}, "took 1.5m\n", "'m', which does not convert"),
    ({"regex": TIME, "unit": "ns"}, "took 1e305 s\n", "too large"),
    ({"regex": TIME}, "took 1.79769e+308 s\n", "too large"),
    ({"regex": TIME, "select": ["value", "valve"]}, "took 1 s\n", "no value is named valve"),
    ({"json": "t", "unit": "s"}, '{"t": 1}\n{"t": null}\n', "'null' is not a number"),
    ({"json": "b[*].t", "unit": "s"}, '{"b": [{"t": 1}, {"t": null}]}\n', "'null' is not a number"),
    ({"json": "ceil(t)", "unit": "s"}, '{"t": NaN}\n', "does not fit the JSON"),
    ("json", '{"value": 1, "unit": "ms", "better": "up"}\n', "must be lower or higher"),
    ({"regex": TIME}, "nothing\n", "nothing matches"),
    ({"regex": TIME}, "took 1 s\ntook -nan s\n", "the value is nan"),
    ({"regex": TIME}, "took inf s\n", "the value is inf"),
    ({"regex": TIME}, "took 1e999 s\n", "the value is inf"),
    ({"regex": TIME}, "took forever s\n", "'forever' is not a number"),
    ({"regex": TIME}, "took 1,234 s\n", "could be 1.234 or 1234"),
    ({"regex": TIME}, "took 1.2.3 s\n", "not a number"),
    ({"regex": TIME}, "took 3 points\n", "better: lower"),
    ({"regex": TIME, "unit": "GB/s"}, "took 3 s\n", "does not convert"),
    ({"regex": "took (", "unit": "s"}, "", "not valid"),
    ({"regex": "took", "unit": "s"}, "", "no group named value"),
    ({"json": "a[", "unit": "s"}, "", "not JMESPath"),
    ({"json": "t", "unit": "s"}, '{"t": NaN}', "the value is nan"),
    ({"json": "t", "unit": "s"}, '{"t": true}', "not a number"),
    ({"json": "t", "unit": "s"}, '{"t": {"a": 1, "b": null}}', "b: 'null' is not a number"),
    ({"json": "t", "unit": "s"}, '{"u": 1}', "finds nothing"),
    ({"json": "t", "unit": "s"}, '{"t": []}', "no value"),
    ({"json": "t", "unit": "s"}, '[\n{"t": 1},\n', "cut short"),
    ({"json": "@", "unit": "s"}, '{\n"a": 1,\n"b": inf\n}', "broken at"),
    ({"json": "@", "unit": "s"}, "[" * 100_000, "too deeply"),
    ({"csv": "tme", "unit": "s"}, "name,time\na,1\n", "did you mean 'time'"),
    ({"csv": "time", "unit": "s"}, "name,time\na,1\nb,ERROR\n", "b: 'ERROR' is not a number"),
    ({"csv": "time", "unit": "s"}, "name,time\na,1,5\n", "3 cells"),
    (
        "google-benchmark",
        gbench({"name": "A", "error_occurred": True, "error_message": "no device", "real_time": 0}),
        "A: no device",
    ),
    ("google-benchmark", f'{GBENCH_CSV}\n"A",,,,,,,,true,"no device"\n', "A: no device"),
    ("google-benchmark", "A  1 ns  1 ns  5\nB   ERROR OCCURRED: 'no device'\n", "B: no device"),
    ("google-benchmark", gbench(), "no Google Benchmark result"),
    (
        "hyperfine",
        '{"results": [{"command": "a", "mean": 0.5, "exit_codes": [0, 1]}]}',
        "1 of its runs failed",
    ),
    ("compute-benchmarks", COMPUTE + "A(x=1)" + ",VERIF_FAIL" * 6 + "\n", "VERIF_FAIL"),
    ("compute-benchmarks", COMPUTE + "A(x=1)" + ",NO_SUPPORT (API)" * 6 + "\n", "NO_SUPPORT"),
    ("compute-benchmarks", COMPUTE + "A(x=1),1.5,1.", "no unit"),
    ("compute-benchmarks", COMPUTE, "no row"),
    ("compute-benchmarks", "A(x=1),1,5,2,5,1%,1,3,[CPU],[us]\n", "do not fit"),
    (
        "compute-benchmarks",
        "A(x=1),nan,nan,inf,1,3,[CPU],[us]\nB(),1,2,1%,1,3,[CPU],[us]",
        "the value is nan",
    ),
    ({"regex": TIME}, "took 3k ms\n", "not a number of ms"),
    ("velocity", "hashtable - total time for whole calculation: 0.4 s\n", "no result line"),
    ("sycl-bench", SYCL_BENCH + "Add,FAIL,0.5,0.25,0.1\n", "Add: verification: FAIL"),
    ("sycl-bench", SYCL_BENCH + "Add,N/A,0.5,0.25,0.1\n", "verification: N/A"),
    ("sycl-bench", SYCL_BENCH + "Add,PASS,N/A,N/A,N/A\n", "no run-time-median"),
    ("llama-bench", "[\n", "no result"),
    ("gromacs", "  Conserved energy drift: -2e-02 kJ/mol/ps per atom\n" + GROMACS, "drifts by -2e-02"),
    ("gromacs", GROMACS + "Started mdrun on rank 0\nStep 40\n", "did not finish"),
    ("benchdnn", BENCHDNN + "perf,gpu,8x8,1,1\ntests:2 passed:1 failed:1 listed:0\n", "failed:1"),
    ("benchdnn", BENCHDNN + "0:SKIPPED (Invalid case)\nperf,gpu,8x8,0,0\n", "skipped every"),
    (
        {"format": "perf-stat", "select": "cycles"},
        "1,,faults,1,100.00,,\n<not supported>,,cycles,0,100.00,,\n",
        "cycles: not supported",
    ),
    ("perf-stat", "<not counted>,,cycles,0,100.00,,\n", "not counted"),
    ({"csv": "time", "unit": "s"}, "name,time\na,\n", "a: it has no value"),
    ({"regex": TIME, "json": "t"}, "", "both json and regex"),
    ({"format": "gromacs", "csv": "t"}, "", "both csv and gromacs"),
    ({"unit": "s"}, "", "nothing to look for"),
    ("regex", "", "needs a pattern"),
    ({"csv": {"valeu": "t"}}, "", "did you mean 'value'"),
    ("gogle-benchmark", "", "did you mean 'google-benchmark'"),
]


@pytest.mark.parametrize(("rule", "text", "expected"), GOOD)
def test_values_are_the_same_through_noise_colour_and_crlf(rule, text, expected):
    lines = [f"\x1b[1;32m{line}\x1b[0m\r\n" for line in text.splitlines()]
    middle = len(lines) // 2
    noise = '[INFO] 50% done (a "quote\r\n'
    noisy = "".join(["\ufeff", noise, *lines[:middle], noise, *lines[middle:], noise])

    assert parse(rule, text) == expected
    assert parse(rule, noisy) == expected


@pytest.mark.parametrize(("rule", "text", "message"), BAD, ids=[message for *_, message in BAD])
def test_what_is_no_result_is_a_failure(rule, text, message):
    with pytest.raises(FlowError) as failure:
        parse(rule, text)
    assert message in str(failure.value)


@pytest.mark.parametrize(
    ("written", "decimal", "value"),
    [
        ("1,5", None, 1.5),
        ("0,125", None, 0.125),
        ("1.234", None, 1.234),
        ("1,234.5", None, 1234.5),
        ("1.234,5", None, 1234.5),
        ("1,234,567", None, 1234567),
        ("1\u202f234,5", None, 1234.5),
        ("1'234.5", None, 1234.5),
        ("−2,5e-1", None, -0.25),
        ("1,234", ",", 1.234),
        ("1,234", ".", 1234),
        ("1.234", ",", 1234),
    ],
)
def test_numbers_in_any_locale(written, decimal, value):
    rule = {"regex": "is (.+)", "unit": "s", "decimal": decimal}
    assert parse(rule, f"it is {written}")["value"][0] == value


def test_command_prints_values_as_json_or_a_table(project):
    project.write("out.txt", "took 12 ms\n")

    found = project.flow("parse", "regex", "out.txt", "-e", TIME, "--name", "latency", "--json").json
    table = project.flow("parse", "regex", "out.txt", "-e", TIME, "--unit", "us").stdout

    assert found == [{"name": "latency", "value": 12, "unit": "ms", "better": "lower"}]
    assert table.splitlines()[1].split() == ["value", "12000", "us", "lower"]


def test_command_shows_the_output_that_gave_no_value(project):
    project.write("out.txt", b"no device \xff\x1b[2J found\n")

    failed = project.flow("parse", "velocity", "out.txt", status=2)

    assert "out.txt: there is no result line" in failed.stderr
    assert "| no device \ufffd found" in failed.stderr


def test_output_past_the_limit_is_refused(project):
    with project.write("huge.txt", "").open("wb") as file:
        file.truncate(rules.LARGEST_OUTPUT + 1)

    assert "over 100 MB" in project.flow("parse", "csv", "huge.txt", status=2).stderr
