"""No row is lost or merged: failed rows, rows that are cut off, and names that repeat."""

import json

import pytest

from engine.measure.parsers import rules
from engine.measure.parsers.readings import ParseError
from engine.measure.parsers.text import clean

CSV = {"csv": "value", "unit": "ms"}
TIMES = {"json": "t", "unit": "ms"}
LISTED = {"json": "[].t", "unit": "ms"}
GBENCH = "name,iterations,real_time,cpu_time,time_unit,label,error_occurred,error_message\n"
CONSOLE = "Benchmark    Time    CPU   Iterations\n"
SYCL_BENCH = "# Benchmark name,Verification,problem-size,run-time-median,run-time-min,sycl-implementation\n"
HYPERFINE = "Benchmark 1: a\n  Time (mean ± σ):  1.0 s ±  0.1 s\n"


def values(rule, content):
    content = content if isinstance(content, bytes) else content.encode()
    return rules.parse(rules.rules_from(rule)[0], clean(content))


def numbers(rule, content):
    return {value.name: value.value for value in values(rule, content)}


def lines(*rows):
    return "".join(f"{json.dumps(row)}\n" for row in rows)


@pytest.mark.parametrize(
    ("rule", "text", "message"),
    [
        (CSV, "name,unit,value\na,ms,1\nb,ERROR\nc,ms,3\n", "b: its row has 2 cells"),
        (CSV, "name,unit,value\na,ms,1\nb,out of memory\n", "out of memory"),
        (CSV, "name,unit,value\na,ms,1\n\nb, FAILED\n", "b: its row has 2 cells"),
        (CSV, "name,unit,value\na,ms,1\nERROR\n", "ERROR"),
        (CSV, "name,unit,value\n[gpu] a,ms,1\n[gpu] b,ERROR\n", "b: its row has 2 cells"),
        (CSV, "name,unit,value\n[gpu] a,ms,1\n[gpu] b,ms\n", "b: its row has 2 cells"),
        (CSV, "name,unit,value\na,ms,1\nsuite: b,ERROR\n", "b: its row has 2 cells"),
        (CSV, "name,unit,value\na,ms,1\nb, ERROR: out of memory\n", "out of memory"),
        (CSV, "name,value,sd\na,1,0\nTotal,3.5\n", "name the others in `select`"),
        (CSV, "name,value,passed\na,1,0\n", "its passed is '0'"),
        (CSV | {"by": "sise"}, "size,value\n8,1\n", "did you mean 'size'"),
        *((CSV, f"value,status\n0,{word}\n", word) for word in ("SEGFAULT", "SIGKILL", "VERIF_FAIL")),
        (TIMES, lines({"t": 0, "error": {"type": "OOM"}}), "OOM"),
        (TIMES, lines({"t": 0, "error": {"code": 5}}), "code 5"),
        (TIMES, lines({"t": 0, "errorMessage": "boom"}), "boom"),
        (TIMES, lines({"t": 0, "errors": ["boom"]}), "boom"),
        (TIMES, lines({"t": 0, "success": 0}), "its success is '0'"),
        (TIMES, lines({"t": 0, "ok": False} | {f"k{n}": n for n in range(200)}), "its ok is"),
        (CSV, "name,value,unit\na,1,ms\nb,20\nc,1,ms\n", "b: its row has 2 cells"),
        (CSV, "name;value;status\na;1;ok\nb;0;FAILED\n", "b: its status is 'FAILED'"),
        (CSV, "name,value,error\na,1,\nb,0,no device\n", "b: its error is 'no device'"),
        (CSV | {"select": "a"}, "value,unit,name\n1,ms,a\nERROR,ms\n", "2 cells"),
        (CSV, "level,value,status\n1,1,ok\n9,0,FAILED\n", "its status is 'FAILED'"),
        (TIMES, lines({"t": 1}, {"level": "high", "error": "no device"}), "no device"),
        (TIMES, lines({"t": 1}, {"error": "no device"}), "no device"),
        (TIMES, lines({"t": 1}, {"t": 0, "ok": False}), "its ok is 'false'"),
        (LISTED, lines([{"t": 1}, {"error": {"message": "no device"}}]), "no device"),
        ({"json": "[].s.t", "unit": "s"}, lines([{"s": {"t": 1}}, {"status": "timeout"}]), "timeout"),
        ("json", lines({"name": "a", "value": "0 ms", "status": "error"}), "a: its status is 'error'"),
        (TIMES, '{"t": 1}\n{"na\n{"t": 2}\n', "broken at"),
        (TIMES, 'log: {"t": 1}\nlog: {"t": 2', "cut short"),
        ({"regex": r"(?P<value>\d+) (?P<unit>ms) (?P<status>\w+)"}, "1 ms ok\n0 ms FAIL\n", "FAIL"),
        ("hyperfine", "command,mean,stddev,median\na,1,0,1\nb,ERROR\n", "b: its row has 2 cells"),
        ("hyperfine", HYPERFINE + "Benchmark 2: b\n", "b: it was started"),
        ("hyperfine", HYPERFINE + "Error: Command terminated with non-zero exit code: 1.\n", "failed"),
        ("google-benchmark", GBENCH + "a,5,1,1,ns,,,\nb,ERROR\n", "b: its row has 2 cells"),
        ("google-benchmark", CONSOLE + "a   1 ns   1 ns   5\nb   2 ns   2\nSegfault\n", "cut short"),
        ("llama-bench", lines({"n_prompt": 8, "avg_ts": 1}, {"error": "no memory"}), "no memory"),
        ("llama-bench", "| test | size | t/s |\n|---|---|---|\n| pp8 | 1 | 5 |\n| tg8 | failed |\n", "tg8"),
        ("compute-benchmarks", "A(x=1),1,2,1%,1,3,[CPU],[us]\nB(x=1),ERROR\n", "ERROR"),
        ("sycl-bench", SYCL_BENCH + "a,PASS,8,1,1,x\nb,ERROR\n", "b: verification: ERROR"),
        ("perf-stat", " Performance counter stats for 'x':\n 5 cycles\n", "cut short"),
        ("gromacs", " Time: 8.0 2.0 400.0\n (ns/day) (hour/ns)\nPerformance: 4", "cut short"),
    ],
)
def test_a_failed_row_fails(rule, text, message):
    with pytest.raises(ParseError, match=message):
        values(rule, text)


@pytest.mark.parametrize(
    ("rule", "start", "last"),
    [
        (CSV, "name,value,unit\na,1,ms\n", "add,2048,"),
        (CSV, "name,unit,value\na,ms,1\n", '"add one",ms,'),
        (CSV, "name,unit,value\n[gpu] a,ms,1\n", "[gpu] add,ms,"),
        (CSV, "name,unit,value\nvector copy,ms,1\n", "vector add,ms,"),
        (TIMES, '{"t": 1}\n', '{"name": "add", "t": 2048'),
        ("hyperfine", "command,mean,stddev,median\na,1,0,1\n", "b,20,0"),
        ("hyperfine", HYPERFINE + "Benchmark 2: b\n", "  Time (mean ± σ):  2.0 ms"),
        ("google-benchmark", GBENCH + "a,5,1,1,ns,,,\n", '"b",5,20,20,ns,'),
        ("google-benchmark", CONSOLE + "a   1 ns   1 ns   5\n", "BM_b/8   20.5 ns   20.5 ns  "),
        ("compute-benchmarks", "A(x=1),1,2,1%,1,3,[CPU],[us]\n", "B(x=1 y=2),1,2,1%,1,3,[CPU],[us"),
        ("sycl-bench", SYCL_BENCH + "a,PASS,8,1,1,x\n", "b,PASS,8,20,20"),
        ("benchdnn", "Output template: perf,%prb%,%0time%\nperf,a,1\n", "perf,b,20"),
        ("perf-stat", "1,,faults,1,100.00,,\n", "2048,,cycles,1,"),
    ],
)
def test_a_row_fails_wherever_it_is_cut(rule, start, last):
    for end in range(1, len(last) + 1):
        with pytest.raises(ParseError):
            print(last[:end], values(rule, start + last[:end]))


@pytest.mark.parametrize(
    "line",
    [
        "Done",
        "Done, all passed",
        "2030-01-01 12:00:00,123 INFO started",
        "read 1,000 items",
        "Load Average: 4.95, 2.74",
        "# a,b",
        "INFO: 4 threads, timeout 60",
        "[done] passed: 2, failed: 0",
        "==========",
        "\nreal,user",
    ],
)
def test_a_log_line_is_no_row(line):
    assert numbers(CSV, f"name,unit,value\na,ms,1\n{line}\nb,ms,2\n{line}\n") == {"a": 1, "b": 2}


@pytest.mark.parametrize(
    ("rule", "text", "expected"),
    [
        (CSV, "benchmark,value\ncopy,1\nadd,2\n", {"benchmark=copy": 1, "benchmark=add": 2}),
        (
            CSV,
            "name,device,long name,value\na,cpu,x,1\na,gpu,y,2\nb,cpu,x,3\n",
            {"a device=cpu": 1, "a device=gpu": 2, "b": 3},
        ),
        (CSV | {"select": "a"}, "name,size,value\na,8,1\na,16,2\nb,8,3\n", {"a size=8": 1, "a size=16": 2}),
        (CSV | {"select": "a size=8", "name": "t"}, "name,size,value\na,8,1\na,16,2\n", {"t": 1}),
        *(
            (CSV, f"name,k,value\na,{x},1\na,{y},2\n", {f"a k={x}": 1, f"a k={y}": 2})
            for x, y in [("128x128", "160x160"), ("2d", "3d"), ("4k", "64k")]
        ),
        (CSV, "on,iter,value\ncpu,1,1\ncpu,2,3\ngpu,1,5\ngpu,2,7\n", {"on=cpu": 2, "on=gpu": 6}),
        (CSV | {"by": "N"}, "name,n,k,value\na,8,x,1\na,8,y,3\nb,9,x,4\n", {"a n=8": 2, "b n=9": 4}),
        (CSV | {"by": []}, "name,size,value\na,8,1\na,9,3\n", {"a": 2}),
        ({"regex": r"(?P<n>\d+) (?P<value>\S+)"}, "128 1s\n160 2s\n", {"n=128": 1, "n=160": 2}),
        (
            TIMES,
            lines({"config": {"dtype": "f16"}, "t": 1}, {"config": {"dtype": "f32"}, "t": 2}),
            {"config.dtype=f16": 1, "config.dtype=f32": 2},
        ),
        (TIMES, '{"t": 1, "other": ' + "[" * 600 + "]" * 600 + "}", {"value": 1}),
        ({"json": "passed", "better": "higher"}, lines({"passed": 0}), {"value": 0}),
        (CSV | {"match": "last"}, "phase,value\ncold,9\nwarm,2\n", {"value": 2}),
        (
            CSV,
            "run,id,when,cpu,value,note\n1,run1,Mon 10:00:01,5 ms,1,x\n2,run2,Mon 10:00:02,N/A,2,y\n",
            {"value": 1.5},
        ),
        (CSV, "name,value,error,note\na,1,0.5,x\nb,2,none\n", {"a": 1, "b": 2}),
        (
            TIMES,
            lines({"op": "a", "t": 1}, {"op": "b", "t": 2}, {"op": "a", "t": 2}),
            {"op=a": 1.5, "op=b": 2},
        ),
        (
            TIMES,
            lines({"op": " a ", "t": "10"}, {"op": "b", "t": "20"}, {"t": 3}),
            {"op=a": 10, "op=b": 20, "value": 3},
        ),
        ("sycl-bench", "run-time-median,Verification,# Benchmark name\n2,PASS,a\n", {"a": 2000}),
        (TIMES, lines({"t": 1}, {"level": "warn", "error": "retrying"}), {"value": 1}),
        ({"json": "[?!error].t", "unit": "s"}, lines([{"t": 1}, {"error": "x"}]), {"value": 1}),
        (
            {"json": "[].s.t", "unit": "s"},
            lines([{"params": {"n": n}, "s": {"t": n}} for n in (1, 2)]),
            {"n=1": 1, "n=2": 2},
        ),
        ({"regex": r"(?P<op>\w+) (?P<value>\d+) (?P<unit>s)"}, "a 1 s\nb 2 s\n", {"op=a": 1, "op=b": 2}),
        (
            "hyperfine",
            lines(
                {
                    "results": [
                        {"command": c, "mean": n, "parameters": {"n": str(n)}} for n, c in enumerate("aab")
                    ]
                }
            ),
            {"a n=0": 0, "a n=1": 1, "b": 2},
        ),
        ("hyperfine", "command,mean,median,parameter_n\na,1,1,8\na,2,2,9\n", {"a n=8": 1, "a n=9": 2}),
        ("google-benchmark", GBENCH + "a,5,1,1,ns,x,,\na,5,2,2,ns,y,,\n", {"a label=x": 1, "a label=y": 2}),
        ("google-benchmark", "a  1 ns  1 ns  5 x\na  2 ns  2 ns  5 y\n", {"a label=x": 1, "a label=y": 2}),
        (
            "compute-benchmarks",
            "A(x=1),1,1,1%,1,3,[CPU],[us]\nA(x=1),2,2,1%,1,3,[GPU],[us]\n",
            {"time type=CPU": 1, "time type=GPU": 2},
        ),
        (
            "sycl-bench",
            SYCL_BENCH + "a,PASS,8,1,1,x\na,PASS,9,2,2,x\n",
            {"a problem_size=8": 1000, "a problem_size=9": 2000},
        ),
        (CSV, b"name,value\na\xe8,1\na\xe9,2\nb\xe9,3\n", {"a\\xe8": 1, "a\\xe9": 2, "b�": 3}),
        ({"json": "@", "unit": "s"}, '{"\\ud800": 1, "\\ud801": 2}', {"\\ud800": 1, "\\ud801": 2}),
        ({"regex": "=(.+)", "unit": "IOPS"}, "rate=12.5k\n", {"value": 12500}),
        ({"regex": r"(?P<value>\S+) (?P<unit>\S+)"}, "1.5M keys/s\n", {"value": 1.5e6}),
        ({"regex": "=(.+)", "better": "higher"}, "a=1.1k\nb=900\n", {"value": 1}),
    ],
)
def test_rows_are_told_apart_and_repeats_are_not(rule, text, expected):
    assert numbers(rule, text) == expected


@pytest.mark.parametrize(
    "error",
    [
        {"abs": 1e-6},
        {"code": 0, "message": ""},
        [0.1, 0.2],
        [],
        "<1e-6",
        "+/- 0.3",
        "(0.3)",
        "?",
        "--",
        "<nil>",
        "cudaSuccess",
        "NO_ERROR",
        0,
    ],
)
def test_a_margin_or_a_success_under_error_is_no_failure(error):
    assert numbers(TIMES, lines({"t": 1, "error": error})) == {"value": 1}


@pytest.mark.parametrize(
    ("rule", "text"),
    [
        (CSV, "name,value,error\na,1\na,3\n"),
        (CSV, "name,value,result\na,1,error 1.2e-7\na,3,error-free\n"),
        (CSV, "name,value\na,1\nValue (us),Name\n3000,a\n"),
        (CSV, "| name | value | x |\n|--|--|--|\n| a | 1 | 2 |\n| a | 3 ||\n"),
        (CSV, "test,cost,speedup,value\nTrial 1,$0.1,x1.5,1\nTrial 2,$0.2,x1.6,3\n"),
        (TIMES, lines({"batch": 0, "msg": "begun", "t": 1}, {"batch": 1, "msg": "done", "t": 3})),
        (TIMES, lines({"t": 2}, {"lvl": "warn", "err": "retry"}, {"level": 40, "msg": "x", "err": "retry"})),
        (TIMES, '{"a", "b"} chosen\n{"t": 2}\nsent {"t": 5} to the server'),
        (
            "google-benchmark",
            "a  1 ns  1 ns  5 sum 7\na  3 ns  3 ns  5 sum 9\n"
            "a_mean  2 ns  2 ns  2\na_stddev  1 ns  1 ns  2\n",
        ),
    ],
)
def test_sound_repeats_give_one_value(rule, text):
    assert [value.value for value in values(rule, text)] == [2]


@pytest.mark.parametrize(
    ("times", "warns"),
    [([1, 2, 2.9], False), ([60, 0.5], True), ([9, *[1] * 20], False), ([1, 9] * 20, True), ([0, 0], False)],
)
def test_only_values_far_apart_get_a_warning(times, warns):
    (value,) = values(LISTED, lines([{"t": time} for time in times]))
    assert bool(value.warning) == warns


@pytest.mark.parametrize(
    ("text", "field"),
    [
        ("n,value\n128,1\n160,3\n", "n"),
        ("sparsity,value\n0.5,1\n0.9,3\n", "sparsity"),
        ("value,converged\n1,true\n3,false\n", "converged"),
        ("value,host\n1,left\n3,right\n", "host"),
        ("value,id\n1,xkqa\n3,zzpb\n", "id"),
        ("value,out\n1,/tmp/xk\n3,/tmp/zq\n", "out"),
        ("iter,value,phase\n1,1,warm\n2,3,hot\n", "phase"),
        ("iter,bytes,value\n1,70,1\n2,90,3\n", None),
        ("value,stddev\n1,0.1\n3,0.2\n", None),
    ],
)
def test_a_field_that_may_be_a_setting_gets_a_warning(text, field):
    (value,) = values(CSV, text)
    (chosen,) = values(CSV | {"by": []}, text)

    assert f"with different {field}," in value.warning if field else not value.warning
    assert (value.value, chosen.value, chosen.warning) == (2, 2, "")


def test_a_split_that_differs_between_runs_gives_the_median(project, notes, stored):
    project.workflow(
        """
        steps:
          m:
            inputs: [bench.sh]
            env: {NOTES: "${{ env.NOTES }}"}
            measure: {run: sh bench.sh, repeat: 3, warmup: 0, parse: {csv: time, unit: ms}}
          chosen:
            measure: {run: printf 'k\\ttime\\nx\\t1\\ny\\t3', repeat: 1, parse: {csv: time, unit: ms, by: []}}
        """,
        files={
            "bench.sh": """
                echo >> "$NOTES"; run=$(wc -l < "$NOTES"); [ $run = 2 ] && clock=slow || clock=fast
                printf 'name,clock,time\\na,fast,1\\na,%s,%s\\nb,x,4\\nb,y,5\\n' $clock $run
            """
        },
    )

    found = stored(project.flow("run", "flow.yaml", "--json"))

    parsed = {name: metric["samples"] for name, metric in found["m"]["metrics"].items() if metric["parsed"]}
    assert parsed == {"a": [1, 1.5, 2], "b clock=x": [4, 4, 4], "b clock=y": [5, 5, 5]}
    assert any("the rows of 'a' are told apart differently" in text for text in found["m"]["warnings"])
    assert found["chosen"]["metrics"]["time"]["samples"] == [2]


def test_a_regex_that_backtracks_ends_with_the_timeout(project):
    project.workflow(r"""
        steps:
          m:
            timeout: 1s
            measure:
              run: printf %060d 0
              parse: {regex: '^(?:\w+\s?)+: (\d+)', unit: ms}
    """)

    assert "timed out" in project.flow("run", "flow.yaml", status=1).output


def test_the_warning_reaches_the_terminal_and_the_run(project):
    project.workflow(
        """
        steps:
          m: {measure: {run: "cat ${{ params.file }}", repeat: 2, parse: {json: "@", unit: ms}}}
        params: {file: {type: path, default: out.json}}
        """,
        files={"out.json": lines({"\ud800": [60, 0.5]})},
    )
    warning = "'�' is given 2 times with values far apart (500.0 µs to 60.00 ms)"

    tried = project.flow("parse", "json", "out.json", "--unit", "ms")
    finished = project.flow("run", "flow.yaml")

    (record,) = project.results.glob("runs/2*/run.json")
    assert warning in tried.stderr
    assert warning in " ".join(finished.output.split())
    assert sum(warning in text for text in json.loads(record.read_text())["warnings"]) == 1


def test_items_that_differ_only_in_invalid_bytes_are_refused(project):
    project.workflow(r"""
        steps:
          m: {measure: {each: printf 'a\350\na\351\n', run: "true", repeat: 1}}
    """)

    assert r"'a\xe8' and 'a\xe9'" in project.flow("run", "flow.yaml", status=1).output


@pytest.mark.parametrize(("by", "expected"), [("n, size", ["a n=1 size=8", "a n=1 size=9"]), ("", ["a"])])
def test_the_command_takes_the_fields_that_name_a_row(project, by, expected):
    project.write("out.csv", "name,n,size,value\na,1,8,1\na,1,9,2\n")

    found = project.flow("parse", "csv", "out.csv", "--unit", "ms", "--by", by, "--json").json

    assert [value["name"] for value in found] == expected
