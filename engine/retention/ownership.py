"""Tells which of the runs that share a workflow's name are that workflow's own.

Every `*/flow.yaml` is named "flow", folders are moved and copied, and results are merged. So a run is
the workflow's own only on evidence, and all others are foreign.
"""

import os
import re
from collections.abc import Collection, Iterable, Mapping
from functools import cache
from pathlib import Path

import msgspec
from msgspec import Struct

from engine.results.records import Origin, RunRecord

_AFTER_TOP_NAME = re.compile(r"(?s)[/\[].*")


class Owner(Struct, array_like=True, frozen=True):
    """A workflow file, as it was when it ran."""

    source: str
    hostname: str
    policy: bytes
    named: bool
    place: str
    steps: str
    """As in `Origin`. Like `place`, it is empty where the record has no origin."""
    step_names: str
    """The names of its top-level steps, joined by slashes, since a long list is slow to read."""
    benchmarks: str
    """Those of `step_names` that measured, or that hold a step that did."""

    @classmethod
    def of(cls, run: RunRecord, declared: Iterable[str] = ()) -> "Owner":
        """`declared` are the steps of the file, where that is at hand. A run may have picked only some."""
        origin = run.origin or Origin(Path(run.source).stem != run.workflow, "", "")
        policy = msgspec.json.encode(run.retention or {}, order="sorted")
        names = _top_names([*declared, *(step.id for step in run.steps)])
        measured = _top_names(step.id for step in run.steps if step.action == "measure")
        return cls(
            run.source, run.hostname, policy, origin.named, origin.place, origin.steps, names, measured
        )


def _top_names(step_ids: Iterable[str]) -> str:
    return "/".join(sorted({_AFTER_TOP_NAME.sub("", step_id) for step_id in step_ids}))


class ForeignRun(Struct, frozen=True):
    """A run that has the workflow's name, but is not known to be its own."""

    source: str
    in_doubt: bool
    """False if it is plainly another workflow."""

    @property
    def reason(self) -> str:
        if self.in_doubt:
            return f"it is a run of {self.source}, which may be another workflow"
        return f"it is a run of another workflow, {self.source}"


def find_foreign_runs(
    owners: Mapping[str, Owner], workflow: Owner, results_root: Path, adopted: Collection[str] = ()
) -> dict[str, ForeignRun]:
    """`owners` are by run id, newest first. The user has vouched for the `adopted` sources."""
    evidence = _Evidence(workflow, results_root)
    files: dict[tuple[str, str], list[Owner]] = {}
    for owner in dict.fromkeys(owners.values()):
        files.setdefault((owner.source, owner.hostname), []).append(owner)
    has_moved_in = any(o.steps == workflow.steps and o.place != workflow.place for o in owners.values())

    foreign: dict[Owner, ForeignRun] = {}
    for (source, hostname), versions in files.items():
        newest = versions[0]
        if not source or source.startswith("import:") or source in adopted:
            continue
        if hostname == workflow.hostname and evidence.is_same_file(source):
            # It was edited, unless it has taken the path of another file.
            doubted = [old for old in versions if has_moved_in and not evidence.resembles(old)]
        else:
            doubted = [] if evidence.vouches_for(newest) else versions
        doubted = [*doubted, *filter(evidence.is_unrelated, versions)]
        foreign |= dict.fromkeys(doubted, ForeignRun(source, not evidence.is_plainly_another(newest)))
        evidence.learn([version for version in versions if version not in foreign])
    return {run: foreign[owner] for run, owner in owners.items() if owner in foreign}


class _Evidence:
    """What is known of one workflow, and of the earlier versions that were found to be its own."""

    def __init__(self, workflow: Owner, results_root: Path) -> None:
        self._workflow = workflow
        self._results_root = results_root
        self._steps = {workflow.steps} - {""}
        self._step_names = set(workflow.step_names.split("/"))
        self._policies = {workflow.policy}
        self._places_of_others: set[str] = set()
        self._exists = cache(os.path.exists)

    def learn(self, versions: list[Owner]) -> None:
        self._steps |= {version.steps for version in versions if version.steps}
        self._policies |= {version.policy for version in versions}

    def is_same_file(self, source: str) -> bool:
        own = self._workflow.source
        return source == own or (os.path.isabs(source) and _real(source) == _real(own))

    def resembles(self, other: Owner) -> bool:
        return other.steps in self._steps or other.policy in self._policies

    def _shares_a_step(self, other: Owner) -> bool:
        """Only benchmarks count, if it has any, since many workflows have a `build`."""
        return not self._step_names.isdisjoint((other.benchmarks or other.step_names).split("/"))

    def is_unrelated(self, other: Owner) -> bool:
        """Whether neither its steps nor its policy are the workflow's, whatever its path was."""
        is_alike = other.policy == self._workflow.policy or other.steps in self._steps
        return bool(other.step_names) and not (is_alike or self._shares_a_step(other))

    def _is_neighbour(self, other: Owner) -> bool:
        """Whether it is another file that is still there, perhaps having moved along with the results."""
        if self.is_same_file(other.source) or (other.place and other.place == self._workflow.place):
            return False
        moved_to = os.path.normpath(self._results_root / other.place)
        return self._exists(other.source) or (bool(other.place) and self._exists(moved_to))

    def is_plainly_another(self, other: Owner) -> bool:
        """Whether it is a neighbour with other steps. One that has moved must have run again since."""
        if not self._is_neighbour(other) or other.steps in self._steps:
            return False
        if self._exists(other.source):
            self._places_of_others.add(other.place)
        return other.place in self._places_of_others

    def vouches_for(self, other: Owner) -> bool:
        """Whether a run at another path, or on another host, is the workflow's own."""
        workflow = self._workflow
        has_same_policy = other.policy == workflow.policy
        has_same_place = bool(other.place) and other.place == workflow.place
        # Without an origin, a `name` that equals the file's stem cannot be told from none.
        both_named = workflow.named and (other.named or (not other.steps and has_same_policy))
        if self.is_same_file(other.source):
            return both_named or self.resembles(other)
        is_gone = not (self._exists(other.source) or self._is_neighbour(other))
        if not both_named:
            is_moved = is_gone and has_same_place and other.hostname == workflow.hostname
            return is_moved and other.steps in self._steps
        if not other.steps:
            # Without an origin, only the end of its path hints at its place.
            has_moved = is_gone and other.source.endswith("/" + workflow.place.replace("../", ""))
            return (has_same_policy or has_moved) and self._shares_a_step(other)
        if is_gone:
            return has_same_place or self.resembles(other)
        return has_same_policy and other.steps in self._steps


@cache
def _real(file: str) -> str:
    """Two links to one file, in two folders, are two workflows."""
    folder, name = os.path.split(file)
    return os.path.join(os.path.realpath(folder), name)
