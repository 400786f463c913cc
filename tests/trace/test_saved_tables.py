"""Tracers' tables after a spreadsheet has saved them again."""

import csv
import io

import pytest

from engine.errors import FlowError

HEADER = ["Kernel", "GlobalInstanceId", "GpuTime[ns]", "Busy[%]", "Read[bytes]"]
ROWS = [["k<a, 2>[{1; 1}]", "1", "750000", "61.5", "4194304"], ["sum", "2", "2000", "10.25", "0"]]
TABLE = [HEADER, *ROWS]


def saved(rows, separator=","):
    text = io.StringIO()
    title = ["=== Device #1 Metrics ===", *[""] * (len(rows[0]) - 1)]
    csv.writer(text, delimiter=separator).writerows([title, *rows])
    return text.getvalue()


def first_row(*figures):
    return [HEADER, [*ROWS[0][:2], *figures], ROWS[1]]


@pytest.mark.parametrize(
    "text",
    [
        saved(TABLE, ";"),
        saved(TABLE, "\t"),
        saved(TABLE).replace("\r\n", "\r"),
        saved([row[::-1] for row in TABLE]),
        saved([[*map(str.upper, HEADER[:2]), *HEADER[2:]], *ROWS]),
        saved([[*HEADER, "Notes"], [*ROWS[0], "slow, why"], [*ROWS[1], ""]]),
        saved(first_row("750,000", "61.5", "4,194,304")),
        saved(first_row("750 000", "61,5", "4.194.304"), ";"),
        saved([*TABLE, ["Total", "3", "752,000", "71.75", "4194304"]]),
        saved([*TABLE, ["TOTAL", "", "752000", "", ""]]),
        saved([*TABLE, ["", "", "752000", "", ""]]),
    ],
)
def test_a_metric_table_reads_the_same(read, text):
    summary, original = read(text), read(saved(TABLE))

    assert {row.name: row.total_ns for row in summary.rows} == {ROWS[0][0]: 750_000, "sum": 2000}
    assert sorted(summary.counters, key=repr) == sorted(original.counters, key=repr)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (saved(first_row("750.000", "61,5", "0"), ";"), "could be 750.000 or 750000"),
        (saved(first_row("750,000", "61.5", "0"), "\t"), "could be 750.000 or 750000"),
        (saved(first_row("750", "000", "61.5", "0")), "it has 6 cells"),
    ],
)
def test_an_ambiguous_number_is_refused(read, text, message):
    with pytest.raises(FlowError, match=f"trace0:3: .*{message}"):
        read(text)


def test_an_xpti_table_with_thousands_and_a_total(read):
    summary = read('Function,Count,Total\nf(a, b),2,"1,500"\nsum,2,10\nTotal,4,"1,510"\n')
    assert {row.name: row.total_ns for row in summary.rows} == {"f(a, b)": 1500, "sum": 10}


@pytest.mark.parametrize(
    "text", ["sep=|\rFunction|Count|Total\rf|2|10\r", "Total;Count;Function\r\n10;2;f\r\n"]
)
def test_an_xpti_table_with_other_line_ends_or_another_order(read, text):
    assert [(row.name, row.calls, row.total_ns) for row in read(text).rows] == [("f", 2, 10)]
