"""The page compares runs and writes numbers itself. It must agree with the terminal."""

import random

import pytest

from engine.measure import comparison, units
from engine.report.datafiles import describe_units
from support import ROOT


@pytest.fixture
def page(reader):
    for name in ("format.js", "statistics.js"):
        reader.page.add_script_tag(path=ROOT / "engine" / "report" / "page" / name)
    return reader.page


def test_intervals_and_verdicts_are_those_of_flow_compare(page):
    dice = random.Random(1)

    def samples(level, noise):
        return [
            round(dice.gauss(level, noise), dice.choice([1, 6])) for _ in range(dice.choice([1, 2, 3, 7, 40]))
        ]

    cases = [
        [samples(level, noise), samples(level * dice.choice([1, 1.03, 2]), noise), dice.choice([0.01, 1e-5])]
        for level in (10, 0, -5)
        for noise in (0, 0.05, 1)
        for _ in range(30)
    ]
    script = """cases => cases.map(c => changeBetween(...c))
        .map(c => [c.ratio, c.low, c.high, verdictOf(c, "lower")])"""

    answers = page.evaluate(script, cases)

    for (old, new, alpha), answer in zip(cases, answers, strict=True):
        change = comparison.change(old, new, paired=False, alpha=alpha)
        assert answer[:3] == [value and pytest.approx(value, rel=1e-3) for value in change[:3]]
        assert answer[3] == change.verdict("lower")


def test_values_read_as_in_the_terminal(page):
    known = ["ns", "us", "s", "B", "GB/s", "tokens/s", ""]
    cases = [[value, unit] for unit in known for value in (0, 0.00123456, 0.99996, 12.3456, 999.96, 7654321)]
    script = "([units, cases]) => (learnUnits(units), cases.map(c => formatValue(...c)))"

    answers = page.evaluate(script, [describe_units(known), cases])

    assert answers == [units.format_value(*case) for case in cases]


def test_ratios_read_as_in_the_terminal(page):
    dice = random.Random(1)
    edges = [0, 0.9996, 1, 1.0625, 1.9999, 2, 2.125, 2.675, 9.995, 9.996, 10.25, 99.96, 100.5, 999.7, 3e15]
    ratios = edges + [10 ** dice.uniform(-2, 7) for _ in range(200)]
    cases = [sorted(pair) for pair in zip(ratios, reversed(ratios), strict=True)]
    script = "c => c.map(([low, high]) => [...[low, high].map(formatChange), formatInterval({low, high})])"

    answers = page.evaluate(script, cases)

    # The page has a typographic minus.
    assert [[text.replace("−", "-") for text in answer] for answer in answers] == [
        [*map(units.format_change, case), units.format_interval(*case)] for case in cases
    ]


def test_units_convert_as_in_the_terminal(page):
    known = ["ms", "s", "elem/s", "Kelem/s", "Melem/s", "keys/s", "M keys/s", "MS/s", "ms/s", "mW", "MW", ""]
    cases = [[unit, to] for unit in known for to in known]
    script = "([units, cases]) => (learnUnits(units), cases.map(c => conversion(...c)))"

    answers = page.evaluate(script, [describe_units(known), cases])

    assert answers == pytest.approx([units.convert(1, *case) for case in cases])
