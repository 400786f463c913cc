"""Derived files and name patterns, which several parts of the engine share."""

import pytest
from msgspec import msgpack

from engine import derived, wildcards
from engine.plan.targets import step_names


def test_any_damage_to_a_derived_file_is_a_miss(tmp_path):
    path, numbers = tmp_path / "new" / "file", msgpack.Decoder(list[int])
    assert derived.read(path, numbers) is None
    derived.write(path, [1, 2, 3])
    assert derived.read(path, numbers) == [1, 2, 3]
    assert derived.read(path, msgpack.Decoder(str)) is None
    whole = path.read_bytes()
    for at in range(len(whole)):
        for damaged in whole[:at], whole[:at] + bytes([whole[at] ^ 1]) + whole[at + 1 :]:
            path.write_bytes(damaged)
            assert derived.read(path, numbers) is None


@pytest.mark.parametrize(
    ("name", "pattern", "plainly", "with_matrix", "with_sets"),
    [
        ("copy[n=1]", "copy[n=1]", True, True, True),
        ("copy[n=12]", "c?py[n=1*", True, True, True),
        ("copy[n=1]", "copy", False, True, False),
        ("copy2", "copy", False, False, False),
        ("p95", "p9[59]", False, False, True),
        ("a.b", "a?b", True, True, True),
        ("axb", "a.b", False, False, False),
        ("a/\nb", "a*", True, True, True),
        ("a" * 60, "*a" * 30 + "b", False, False, False),
    ],
)
def test_wildcards(name, pattern, plainly, with_matrix, with_sets):
    assert wildcards.matches(name, pattern) == plainly
    assert wildcards.matches_with_matrix(name, pattern) == with_matrix
    assert wildcards.matches_with_sets(name, pattern) == with_sets


def test_a_past_step_has_the_names_that_flow_run_accepts():
    inner = {f"{outer}/{name}" for outer in ("a", "a[ref=x/y]") for name in ("b", "b[n=1,m=2]")}
    assert step_names("a[ref=x/y]/b[n=1,m=2]") == {"a", "a[ref=x/y]", *inner}
