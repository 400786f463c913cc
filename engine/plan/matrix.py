"""Expands a `matrix` into its cells."""

import itertools
import math
from collections.abc import Callable, Iterable, Iterator
from typing import Any

from msgspec import Struct

from engine.errors import suggest
from engine.spec.places import Place, WorkflowError
from engine.spec.scalars import as_text, type_name
from engine.spec.workflow import MAX_STEPS, too_many_steps

RULES = ("exclude", "include", "where")


class MatrixView(dict[str, Any]):
    """`matrix` in an expression. What is `implied` can be asked for by name, and is not listed."""

    implied: dict[str, Any]

    def __missing__(self, key: str) -> Any:
        return self.implied[key]


class Cell(Struct, frozen=True):
    values: dict[str, Any]
    whole: dict[str, Any]
    """The value on each axis of maps, whose keys are in `values`."""
    parts: tuple[tuple[str, str], ...]
    """Each axis, with what it adds to the id."""

    def __or__(self, other: "Cell") -> "Cell":
        return Cell(self.values | other.values, self.whole | other.whole, self.parts + other.parts)

    @property
    def axes(self) -> dict[str, Any]:
        return self.whole | self.values if self.whole else self.values

    def view(self, inherited: dict[str, Any]) -> MatrixView:
        view = MatrixView(self.values)
        view.implied = inherited | self.whole
        return view

    def agrees(self, case: dict[str, Any]) -> bool:
        axes = self.axes
        return all(key in axes and _contains(axes[key], value) for key, value in case.items())


NO_MATRIX = Cell({}, {}, ())


class AxisPaths(Struct, frozen=True):
    """The `path` params that values in a matrix were made from, whatever filters have made of them."""

    by_text: dict[str, tuple[str, ...]]

    def adding(self, made: Iterable[tuple[Any, tuple[str, ...]]]) -> "AxisPaths":
        by_text = dict(self.by_text)
        for value, paths in made:
            texts = set(_scalars(value))
            for text in texts:
                # In a plain list of paths, each stands for itself alone.
                by_text[text] = (*by_text.get(text, ()), *([text] if texts <= set(paths) else paths))
        return AxisPaths(by_text)

    def within(self, value: Any) -> tuple[str, ...]:
        if not self.by_text:
            return ()
        return tuple(path for text in _scalars(value) for path in self.by_text.get(text, ()))


NO_PATHS = AxisPaths({})


def _scalars(value: Any) -> Iterator[str]:
    if isinstance(value, dict):
        # A key can hold a path too.
        value = [*(key for key in map(as_text, value) if "/" in key), *value.values()]
    if isinstance(value, list):
        for item in value:
            yield from _scalars(item)
    else:
        yield as_text(value)


def expand(spec: Any, place: Place, keeps: Callable[[Cell], bool] | None = None) -> list[Cell]:
    """`spec` has no expressions left. `keeps` is its `where`."""
    if isinstance(spec, list):
        cells = _cases(spec, place)
    elif isinstance(spec, dict):
        cells = _combinations(spec, place)
    else:
        raise WorkflowError(
            place, f"a matrix must be a map of axes or a list of cases, not {type_name(spec)}"
        )
    cells = list(filter(keeps, cells)) if keeps else cells
    seen = set()
    for cell in cells:
        if cell.parts in seen:
            twice = ",".join(part for _, part in cell.parts)
            raise WorkflowError(place, f"the matrix has [{twice}] twice", "remove one")
        seen.add(cell.parts)
    return cells


def _contains(value: Any, wanted: Any) -> bool:
    if isinstance(value, dict):
        wanted = wanted if isinstance(wanted, dict) else {"name": wanted}
        return all(key in value and _contains(value[key], item) for key, item in wanted.items())
    return as_text(value) == as_text(wanted)


def _part(key: str, value: Any) -> str:
    return f"{key}={' '.join(as_text(value).splitlines()).strip()}"


def _case(case: dict[str, Any]) -> Cell:
    return Cell(case, {}, tuple((key, _part(key, value)) for key, value in case.items()))


def _have_own_names(items: list[Any]) -> bool:
    """Then a name alone tells each from the others in an id."""
    names = {as_text(item["name"]) for item in items if isinstance(item, dict) and "name" in item}
    return len(names) == len(items)


def _maps(items: Any, place: Place) -> list[dict[str, Any]]:
    if not isinstance(items, list | None) or not all(isinstance(item, dict) for item in items or ()):
        raise WorkflowError(place, "this must be a list of maps, one for each case")
    return items or []


def _cases(spec: list[Any], place: Place) -> list[Cell]:
    cells = []
    named = _have_own_names(spec)
    for index, case in enumerate(_maps(spec, place)):
        own = {key: value for key, value in case.items() if key != "matrix"}
        cell = Cell(own, {}, (("name", _part("name", own["name"])),)) if named else _case(own)
        nested = expand(case["matrix"], place / index / "matrix") if "matrix" in case else [NO_MATRIX]
        cells += [cell | inner for inner in nested]
        if len(cells) > MAX_STEPS:
            raise too_many_steps(place)
    return cells


def _axis(name: str, values: list[Any]) -> list[Cell]:
    named = _have_own_names(values)

    def cell(value: Any) -> Cell:
        if not isinstance(value, dict):
            return _case({name: value})
        shown = {name: value["name"]} if named else value
        return Cell(value, {name: value}, ((name, ",".join(_part(*item) for item in shown.items())),))

    return [cell(value) for value in values]


def _combinations(spec: dict[str, Any], place: Place) -> list[Cell]:
    axes = {name: values for name, values in spec.items() if name not in RULES}
    for name, values in axes.items():
        if not isinstance(values, list):
            raise WorkflowError(place / name, f"the axis '{name}' must be a list, not {type_name(values)}")
    if math.prod(map(len, axes.values())) > MAX_STEPS:
        raise too_many_steps(place)
    cells = [NO_MATRIX] if axes else []
    for name, values in axes.items():
        cells = [cell | value for cell, value in itertools.product(cells, _axis(name, values))]
    known = {key for cell in cells for key in cell.axes}
    for index, case in enumerate(_maps(spec.get("exclude"), place / "exclude")):
        if known and (unknown := case.keys() - known):
            key = min(unknown)
            hint = suggest(key, known, "axes")
            raise WorkflowError(place / "exclude" / index / key, f"unknown axis '{key}'", hint, of_key=True)
        cells = [cell for cell in cells if not cell.agrees(case)]
    added = []
    for case in _maps(spec.get("include"), place / "include"):
        shared = {key: value for key, value in case.items() if key in known}
        extra = {key: value for key, value in case.items() if key not in known}
        if any(cell.agrees(shared) for cell in cells):
            cells = [cell | Cell(extra, {}, ()) if cell.agrees(shared) else cell for cell in cells]
        else:
            added.append(_case(case))
    return cells + added
