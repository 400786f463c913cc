"""The rules of retention, which are pure functions."""

from datetime import UTC, datetime, timedelta

from hypothesis import given
from hypothesis import strategies as st

from engine.retention.cache_policy import FAILURES_KEPT, UNPACKED, CacheItem, judge_cache, judge_clearing
from engine.retention.policy import CachePolicy, Item, Policy, judge

NOW = datetime(2027, 1, 5, 12, tzinfo=UTC)  # A Tuesday. The days before belong to week 53 of 2026.
DAY = 86400


def items(*hours_ago, **fields):
    return [Item(str(hours), NOW - timedelta(hours=hours), **{"size": 1} | fields) for hours in hours_ago]


def kept(listed, **rules):
    return {int(v.item.run): v.reason for v in judge(listed, Policy(**rules), NOW) if v.keep}


def test_each_rule_keeps_its_own_and_says_why():
    runs = items(0, 1, 24, 25, 48, 96, 120, 24 * 40)

    assert kept(runs, last=2) == {0: "among the last 2", 1: "among the last 2"}
    assert kept(runs, within=DAY) == dict.fromkeys([0, 1, 24], "within 1 day")
    assert [*kept(runs, daily=4)] == [0, 24, 48, 96]
    assert kept(runs, weekly=2) == {0: "weekly, for 2027-W01", 48: "weekly, for 2026-W53"}
    assert [*kept(runs, monthly=9)] == [0, 120, 24 * 40]
    assert [*kept(runs, last=2, monthly=2)] == [0, 1, 120]
    assert kept(runs, last=0) == {}
    assert len(kept(runs)) == len(runs)


def test_a_run_without_measurements_does_not_take_the_place_of_its_day():
    runs = [*items(0, minor=True), *items(1, 2), *items(24, 25, minor=True)]

    assert [*kept(runs, daily=2)] == [1, 24]


def test_one_item_that_could_never_fit_does_not_take_the_older_ones_with_it():
    runs = [*items(0, size=1000), *items(1, 2, 3, size=4)]

    assert [*kept(runs, max_size=10)] == [1, 2]


counts = st.none() | st.integers(0, 6)
policies = st.builds(
    Policy, counts, st.none() | st.floats(0, 9e6), counts, counts, counts, st.none() | st.integers(0, 300)
)
histories = st.lists(
    st.builds(
        Item,
        run=st.uuids().map(str),
        time=st.integers(-5, 3000).map(lambda hours: NOW - timedelta(hours=hours)),
        size=st.integers(0, 60),
        stays=st.sampled_from(["", "", "", "pinned"]),
        group=st.sampled_from([("a",), ("b",)]),
        minor=st.booleans(),
    ),
    max_size=40,
).map(lambda found: sorted(found, key=lambda item: item.time, reverse=True))


@given(histories, policies)
def test_any_policy_spares_what_stays_fits_its_size_and_settles_at_once(history, policy):
    left = [verdict.item for verdict in judge(history, policy, NOW) if verdict.keep]

    staying = [item for item in history if item.stays]
    assert [item for item in left if item.stays] == staying
    if policy.max_size is not None:
        assert sum(item.size for item in left) <= max(policy.max_size, sum(item.size for item in staying))
    assert all(verdict.keep for verdict in judge(left, policy, NOW))


def test_ten_years_of_nightlies_stay_bounded_and_lose_no_week_to_pruning_every_night():
    policy, left, every = Policy(last=5, within=10 * DAY, daily=30, weekly=52, monthly=24), [], []
    for night in range(3650):
        now = NOW + timedelta(days=night)
        every.insert(0, Item(str(night), now, 1))
        left = [verdict.item for verdict in judge([every[0], *left], policy, now) if verdict.keep]
        assert len(left) <= 30 + 52 + 24

    assert left == [verdict.item for verdict in judge(every, policy, now) if verdict.keep]


def cached(name, idle, size=10, refers_to=(), kind="entry", **fields):
    return CacheItem(kind, name, name, [], size, -idle, refers_to, **fields)


def kept_in_cache(listed, held=(), **policy):
    return {f.item.name: f.reason for f in judge_cache(listed, held, CachePolicy(**policy), 0) if f.keep}


def test_an_entry_stays_as_long_as_one_that_refers_to_it():
    listed = [cached("app", 1, refers_to=["lib"]), cached("other", 2), cached("lib", 99, garbage="replaced")]

    assert kept_in_cache(listed, unused=50)["lib"] == "app refers to it"
    assert kept_in_cache(listed, max_size=20).keys() == {"app", "lib"}
    assert kept_in_cache(listed, max_size=19).keys() == {"other"}
    assert kept_in_cache(listed, held=["app"], max_size=0).keys() == {"app", "lib"}


def test_unpacked_packages_go_before_the_entries_that_link_to_them():
    assert kept_in_cache([cached(UNPACKED, 0, kind="packages"), cached("env", 9)], max_size=15).keys() == {
        "env"
    }


def test_only_the_latest_failures_are_kept_each_with_its_output():
    count = FAILURES_KEPT + 3
    listed = [cached(f"s{n}", n, refers_to=[f"o{n}"], kind="scratch") for n in range(count)]
    listed += [cached(f"o{n}", n, garbage="it has no record") for n in range(count)]

    assert kept_in_cache(listed).keys() == {f"{kind}{n}" for kind in "so" for n in range(FAILURES_KEPT)}


names = st.sampled_from("abcdefghij")
caches = st.dictionaries(
    names, st.tuples(st.integers(0, 9), st.integers(0, 30), st.lists(names, max_size=2), st.booleans())
).map(lambda found: [cached(n, *rest, garbage="junk" * junk) for n, (*rest, junk) in found.items()])


@given(caches, st.sets(names, max_size=2), st.none() | st.integers(0, 150), st.none() | st.integers(0, 9))
def test_any_cache_keeps_what_is_held_and_never_a_reference_without_its_target(listed, held, size, unused):
    left = kept_in_cache(listed, held, max_size=size, unused=unused)

    sizes = {each.name: each.size for each in listed}
    assert held & sizes.keys() <= left.keys()
    assert all(sizes.keys() & each.refers_to <= left.keys() for each in listed if each.name in left)
    if size is not None:
        needed = kept_in_cache(listed, held, unused=-1)
        assert sum(map(sizes.get, left)) <= max(size, sum(map(sizes.get, needed)))


@given(caches, st.sets(names, max_size=2), st.sets(names, max_size=3))
def test_clearing_leaves_no_reference_without_its_target(listed, held, chosen):
    chosen &= {each.name for each in listed}

    gone = {verdict.item.name for verdict in judge_clearing(listed, held, chosen) if not verdict.keep}

    assert gone.isdisjoint(held)
    assert all(gone.isdisjoint(each.refers_to) for each in listed if each.name not in gone)
    assert held or chosen <= gone
