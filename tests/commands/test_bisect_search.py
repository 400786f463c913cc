"""The search alone, on commits that are numbers and timings that are drawn from a seed."""

import random
from collections import defaultdict

import pytest

from engine.commands.against.search import CommitSearch


class Line:
    better = "lower"

    def __init__(self, level, *, broken=(), noise=0.0, seed=0):
        self.level, self.broken, self.noise = level, set(broken), noise
        self.random = random.Random(seed)
        self.taken = defaultdict(list)

    def rounds(self, commits, count):
        numbers = tuple(map(int, commits))
        if self.broken & set(numbers):
            return None
        while len(self.taken[numbers]) < count:
            load = self.random.uniform(1, 2) if self.noise else 1
            values = (self.level(n) * load * self.random.lognormvariate(0, self.noise) for n in numbers)
            self.taken[numbers].append(tuple(values))
        return self.taken[numbers]

    def line(self, base, tip):
        return [str(number) for number in range(int(base) + 1, int(tip) + 1)]

    def parents(self, commit):
        return [str(int(commit) - 1)]

    def search(self, last=64):
        return CommitSearch(self, "0", str(last), 0.02, 60, lambda trial: None).run()


def step_at(culprit, size=1.1):
    return lambda number: size if number >= culprit else 1.0


@pytest.mark.parametrize("last", [1, 2, 3, 16])
def test_every_position_is_found_in_few_trials(last):
    for culprit in range(1, last + 1):
        outcome = Line(step_at(culprit)).search(last)

        assert (outcome.status, outcome.candidates) == ("found", [str(culprit)])
        assert len(outcome.trials) <= (last - 1).bit_length()


def test_more_noise_takes_more_rounds_and_gives_the_same_commit():
    def rounds(noise):
        outcomes = [Line(step_at(23), noise=noise, seed=seed).search() for seed in range(10)]
        assert [outcome.candidates for outcome in outcomes] == [["23"]] * 10
        return sum(trial.rounds for outcome in outcomes for trial in outcome.trials)

    assert rounds(0.06) > 2 * rounds(0.005)


def test_a_long_stretch_of_broken_commits_is_not_walked():
    outcome = Line(step_at(50), broken=range(10, 45)).search()

    assert outcome.candidates == ["50"]
    assert sum(trial.side == "skipped" for trial in outcome.trials) <= 3


def test_broken_commits_next_to_the_culprit_make_it_ambiguous():
    outcome = Line(step_at(20), broken=[19, 20]).search()

    assert (outcome.status, outcome.last_good, outcome.candidates) == ("ambiguous", "18", ["19", "20", "21"])


def test_an_improvement_and_a_count_from_zero_are_found_too():
    assert Line(step_at(9, 0.5)).search().candidates == ["9"]
    assert Line(lambda number: 3.0 * (number >= 9)).search().candidates == ["9"]


def test_ends_that_do_not_differ_start_no_search():
    outcomes = [
        Line(step_at(99), noise=noise, seed=seed).search() for noise in (0.003, 0.2) for seed in range(5)
    ]

    assert [outcome.status for outcome in outcomes] == ["same"] * 5 + ["unsure"] * 5


def test_a_slope_blames_no_commit():
    assert Line(lambda number: 1 + number / 640, noise=0.01).search().status == "unconfirmed"


def test_on_a_quiet_machine_a_commit_takes_three_rounds():
    outcome = Line(step_at(23), noise=0.0005).search()

    assert outcome.candidates == ["23"]
    assert {trial.rounds for trial in outcome.trials} == {3}
