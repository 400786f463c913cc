"""Which of a workflow's metrics an old label stands for, by the workflow's `aliases`."""

import re
from collections.abc import Callable, Iterable

from msgspec import Struct, field

from engine.errors import FlowError
from engine.measure.parsers.readings import Rule

ANY_ITEM = "\0"
"""Stands for `item` in what a step with `each` declares."""


class Alias(Struct, forbid_unknown_fields=True):
    """The long form of an alias. `metric` and `item` may use the groups of `label`, a regular expression."""

    label: str
    metric: str = ""
    item: str = ""
    unit: str = ""
    """What the old numbers really are, where they were written with the wrong unit."""


class Declared(Struct, kw_only=True):
    """What a `measure` step says of itself before it has run."""

    step: str
    name_of: Callable[[str | None], str]
    """Its name in history, given the item if it has `each`."""
    has_items: bool = False
    aliases: list[str | Alias] = field(default_factory=list)
    rules: list[Rule] = field(default_factory=list)
    series: dict[str, str] = field(default_factory=dict)
    group: str = ""
    tags: list[str] = field(default_factory=list)
    gated: bool = True

    @property
    def first_metric(self) -> str:
        """Empty where only the benchmark's output can tell."""
        return (self.rules[0].name or "") if self.rules else "wall"


class Target(Struct):
    declared: Declared
    metric: str
    item: str = ""
    true_unit: str = ""

    @property
    def rule(self) -> Rule | None:
        """The `parse` entry that gives this metric, where that is plain."""
        rules = self.declared.rules
        named = [rule for rule in rules if rule.name == self.metric]
        return named[0] if named else rules[0] if len(rules) == 1 else None


class Matcher:
    def __init__(self, benchmarks: Iterable[Declared], series: dict[str, str]) -> None:
        self._series = series
        self._by_name: dict[str, list[Declared]] = {}
        self._by_text: dict[str, list[Declared]] = {}
        self._by_pattern: dict[str, tuple[re.Pattern[str], list[tuple[Declared, Alias]]]] = {}
        self._answers: dict[str, Target | str] = {}
        for declared in benchmarks:
            if declared.has_items:
                aliases = _with_items(declared)
            else:
                aliases = declared.aliases
                self._by_name.setdefault(declared.name_of(None), []).append(declared)
            for alias in aliases:
                if isinstance(alias, str):
                    self._by_text.setdefault(alias, []).append(declared)
                else:
                    entry = self._by_pattern.setdefault(alias.label, (_compile(declared, alias), []))
                    entry[1].append((declared, alias))

    def match(self, label: str) -> Target | str:
        """The label's metric, or else the reason why it has none."""
        if label not in self._answers:
            self._answers[label] = self._choose(
                self._candidates(label) or self._candidates(" ".join(label.split()))
            )
        return self._answers[label]

    def _candidates(self, label: str) -> list[Target]:
        by_text = [Target(each, each.first_metric) for each in self._by_text.get(label, ())]
        if any(target.metric for target in by_text):
            return by_text
        for pattern, claims in self._by_pattern.values():
            if found := pattern.fullmatch(label):
                return [_expand(found, *claim) for claim in claims]
        # `NAME METRIC` is what `flow export` writes.
        for cut in [len(label), *(at for at, char in enumerate(label) if char == " ")][:100]:
            if named := self._by_name.get(label[:cut]):
                return [Target(each, label[cut + 1 :] or each.first_metric) for each in named]
        return by_text

    def _choose(self, targets: list[Target]) -> Target | str:
        if len(targets) > 1:
            targets = [target for target in targets if self._agrees(target.declared.series)] or targets
        steps = list(dict.fromkeys(target.declared.step for target in targets))
        if not steps:
            return "no alias matches"
        if len(steps) > 1:
            return f"both {steps[0]} and {steps[1]} claim it; choose with -p or --series"
        if not targets[0].metric:
            return f"{steps[0]} does not say which metric it is; give its `parse` a `name`"
        return targets[0]

    def _agrees(self, series: dict[str, str]) -> bool:
        return all(series.get(key, value) == value for key, value in self._series.items())


def _with_items(declared: Declared) -> list[str | Alias]:
    """Its aliases, and its own name as `flow export` writes it, as patterns that find the item."""

    def pattern(name: str) -> str:
        before, found, after = name.partition(ANY_ITEM)
        return f"{re.escape(before)}{'' if found else '/'}(.+){re.escape(after)}"

    aliases: list[str | Alias] = [
        Alias(pattern(each), item=r"\1") if isinstance(each, str) else each for each in declared.aliases
    ]
    return [*aliases, Alias(pattern(declared.name_of(ANY_ITEM)) + r" (\S+)", metric=r"\2", item=r"\1")]


def _compile(declared: Declared, alias: Alias) -> re.Pattern[str]:
    try:
        pattern = re.compile(alias.label)
        # `sub` checks the groups that a template names, even where nothing matches.
        pattern.sub(alias.metric + alias.item, "")
    except (re.error, IndexError) as error:
        raise FlowError(f"step {declared.step}: the alias '{alias.label}' is not valid: {error}") from None
    return pattern


def _expand(found: re.Match[str], declared: Declared, alias: Alias) -> Target:
    metric = found.expand(alias.metric) or declared.first_metric
    return Target(declared, metric, found.expand(alias.item), alias.unit)
