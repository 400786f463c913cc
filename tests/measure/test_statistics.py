import random
from statistics import median

import pytest
from hypothesis import given
from hypothesis import strategies as st

from engine.measure import statistics, units
from engine.measure.comparison import change, compare_variants
from engine.measure.parsers.readings import Value
from engine.measure.records import Benchmark
from engine.measure.sampling import Repeat, Sample, Trial, collect, repeat_from

samples = st.lists(st.floats(-1e12, 1e12).map(lambda x: round(x, 9)), min_size=1, max_size=30)


def noisy(generator, count, level=1.0):
    """Mostly within 2%, and one time in ten much slower."""
    return [
        level * generator.gauss(1, 0.02) * (1 + generator.random() * (generator.random() < 0.1))
        for _ in range(count)
    ]


@pytest.mark.parametrize(
    ("value", "unit", "to", "expected"),
    [
        (1500, "ns", "μs", 1.5),
        (2, "minutes", "msec", 120_000),
        (1, "MiB/s", "MB/s", 1.048576),
        (8, "Gbit/s", "GB/sec", 1),
        (1, "GB/s", "B/ns", 1),
        (2, "GFLOPS", "MFLOP/s", 2000),
        (3, "M keys/sec", "keys per second", 3e6),
        (1, "tokens/s", "token/s", 1),
        (1, "ms/op", "us/op", 1000),
        (1, "s", "B", None),
        (1, "", "s", None),
        (1, "ms/op", "ms", None),
        (1, "keys/s", "token/s", None),
    ],
)
def test_conversion(value, unit, to, expected):
    assert units.convert(value, unit, to) == expected


# From SciPy's `stdtrit`.
@pytest.mark.parametrize(
    ("freedom", "chance", "expected"),
    [
        (1, 0.25, 1),
        (1, 0.005, 63.6567411629),
        (1, 1e-09, 318309886.184),
        (1.85, 0.001, 27.3131298209),
        (2, 0.005, 9.92484320092),
        (3.7, 5e-06, 33.3988216316),
        (4, 0.025, 2.7764451052),
        (11.1, 0.001, 4.0142470258),
        (29, 0.005, 2.75638590367),
        (29, 5e-05, 4.50551163121),
        (57.3, 1e-08, 6.51436477305),
        (599, 0.005, 2.58406190904),
        (5999, 0.025, 1.96035950743),
        (11998.5, 5e-07, 4.89418034735),
    ],
)
def test_quantiles_of_students_t(freedom, chance, expected):
    assert statistics.t_quantile(freedom, chance) == pytest.approx(expected, rel=1e-9)


def test_direction_follows_only_from_a_plain_unit():
    assert {units.direction(unit) for unit in ("µs", "MiB", "ns/op", "cycles", "J")} == {"lower"}
    assert {units.direction(unit) for unit in ("GB/s", "token/s", "ns/day", "GFLOPS", "fps")} == {"higher"}
    assert {units.direction(unit) for unit in ("", "%", "score", "s/s", "B/cycle")} == {None}


def test_values_for_people():
    assert units.format_value(0.00123, "s") == "1.230 ms"
    assert units.format_value(0.99999, "s") == "1.000 s"
    assert units.format_value(900, "us", like=1100) == "0.9000 ms"
    assert units.format_value(1500, "ns") == "1.500 µs"
    assert units.format_interval(1.63, 5.72) == "×1.63 to ×5.72"
    assert units.format_value(16465, "") == "16,465"


@pytest.mark.parametrize("count", [6, 20, 300])
def test_interval_holds_the_true_median_95_times_in_100(count):
    generator = random.Random(1)
    intervals = [
        statistics.median_interval([generator.lognormvariate(0, 1) for _ in range(count)]) for _ in range(600)
    ]
    assert 0.93 <= sum(low <= 1 <= high for low, high in intervals) / 600 <= 0.985


def test_outlier_is_flagged_and_kept():
    found = statistics.summarise("b", "wall", "s", "lower", [10, 10.1, 30, 9.9, 10, 10.2])
    assert (found.outliers, len(found.samples), found.high) == ([2], 6, 30)


@given(samples, samples, st.booleans())
def test_any_samples_give_an_ordered_interval_or_none(old, new, paired):
    found = change(old, new, paired=paired)
    assert found.low is None or found.low <= found.ratio <= found.high


@pytest.mark.parametrize(
    ("old", "new", "better", "verdict"),
    [
        ([10, 10.1, 9.9], [20, 20.1, 19.9], "lower", "worse"),
        ([10, 10.1, 9.9], [20, 20.1, 19.9], "higher", "better"),
        ([10] * 3, [10.1] * 3, "lower", "same"),
        ([10, 12, 8], [11, 9, 13], "lower", "unsure"),
        ([10], [20], "lower", "unsure"),
        ([0] * 3, [0] * 3, "lower", "same"),
        ([0] * 3, [5] * 3, "lower", "worse"),
        ([-10] * 3, [-20] * 3, "lower", "better"),
    ],
)
@pytest.mark.parametrize("paired", [True, False])
def test_verdict(old, new, better, verdict, paired):
    assert change(old, new, paired=paired).verdict(better) == verdict


@pytest.mark.parametrize("paired", [True, False])
def test_false_alarms_are_rare_and_a_tenth_more_is_found(paired):
    generator = random.Random(2)

    def verdicts(level):
        changes = (
            change(noisy(generator, 30), noisy(generator, 30, level), paired=paired) for _ in range(300)
        )
        return [(found.sign, found.verdict("lower")) for found in changes]

    assert sum(sign != 0 for sign, _ in verdicts(1.0)) <= 7
    assert verdicts(1.1).count((1, "worse")) >= 255


def test_intervals_widen_with_the_number_of_benchmarks():
    def pair(name):
        old, new = (
            [statistics.summarise(name, "t", "s", "lower", s)] for s in ([10, 11, 12], [11, 12.2, 13.1])
        )
        return [
            Benchmark(name=f"{name}/a", step="", variant="a", measurements=old),
            Benchmark(name=f"{name}/b", step="", variant="b", measurements=new, baseline=f"{name}/a"),
        ]

    (alone,) = compare_variants(pair("x"))
    among_many = compare_variants([benchmark for name in range(50) for benchmark in pair(name)])

    assert (alone.verdict, len(among_many), among_many[0].verdict) == ("worse", 50, "unsure")
    assert among_many[0].ratio == alone.ratio


def test_sampling_goes_on_until_the_median_is_precise():
    generator = random.Random(3)
    trial = Trial(lambda: Sample([Value("t", generator.gauss(100, 5), "s", "lower")], []))

    assert collect([trial], Repeat(max=5000, precision=0.005, budget=600)) == "precise"
    assert 200 < trial.count < 1500
    assert statistics.precision(trial.samples["t"]) <= 0.005
    assert median(trial.samples["t"]) == pytest.approx(100, rel=0.01)


def test_repeat_has_limits_that_fit_what_was_asked():
    assert (repeat_from(None).max, repeat_from({"min": 5}, compared=True).max) == (100, 1000)
    assert repeat_from(7) == Repeat(7, 7)
    assert repeat_from({"max": 2}) == Repeat(2, 2)
    assert repeat_from({"min": 500}) == Repeat(500, 500)
    assert repeat_from({"precision": "0.5%", "budget": "2m"}) == Repeat(3, 10_000, 0.005, 120)
