"""Decides what may start when. It only changes state: its caller owns processes, clocks and signals."""

import heapq
import itertools
from collections import defaultdict, deque
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Generic, TypeVar

from msgspec import Struct

T = TypeVar("T")


class Progress:
    """Which steps have nothing left to wait for."""

    def __init__(self, waits_for: Mapping[str, list[str]]) -> None:
        self._unmet = {step_id: len(needed) for step_id, needed in waits_for.items()}
        self._dependants: dict[str, list[str]] = defaultdict(list)
        for step_id, needed in waits_for.items():
            for other in needed:
                self._dependants[other].append(step_id)
        self.ready = deque(step_id for step_id, count in self._unmet.items() if not count)

    def finished(self, step_id: str) -> None:
        for dependant in self._dependants.get(step_id, ()):
            self._unmet[dependant] -= 1
            if not self._unmet[dependant]:
                self.ready.append(dependant)


class Claim(Struct, frozen=True):
    cpus: int = 1
    memory: int = 0
    locks: tuple[str, ...] = ()
    exclusive: bool = False


class Queue(Generic[T]):
    """Starts jobs by priority, as far as their claims fit. One that claims more than there is gets it all."""

    def __init__(self, cpus: int, memory: int, on_wait: Callable[[T, str, T], None] | None = None) -> None:
        """`on_wait` hears of each job that has to wait for a lock, with the lock and its holder."""
        self._cpus = self._free_cpus = cpus
        self._memory = self._free_memory = memory
        self._numbers = itertools.count()
        self._waiting: list[tuple[bool, float, int, Claim, T]] = []
        self._behind_lock: dict[str, list[tuple[bool, float, int, Claim, T]]] = defaultdict(list)
        self._locked: dict[str, T] = {}
        self._on_wait = on_wait
        self.running = 0
        self.is_exclusive = False

    def add(self, job: T, claim: Claim, priority: float) -> None:
        # Exclusive jobs go last, so that the others can all overlap.
        heapq.heappush(self._waiting, (claim.exclusive, -priority, next(self._numbers), claim, job))

    def start(self) -> Iterator[tuple[T, Claim]]:
        while self._waiting and not self.is_exclusive:
            *_, claim, job = self._waiting[0]
            if taken := next((name for name in claim.locks if name in self._locked), None):
                if self._on_wait:
                    self._on_wait(job, taken, self._locked[taken])
                heapq.heappush(self._behind_lock[taken], heapq.heappop(self._waiting))
                continue
            cpus, memory = self._share(claim)
            # Nothing overtakes the first, or a large claim would never be met.
            if cpus > self._free_cpus or memory > self._free_memory or (claim.exclusive and self.running):
                return
            heapq.heappop(self._waiting)
            self._free_cpus -= cpus
            self._free_memory -= memory
            self._locked |= dict.fromkeys(claim.locks, job)
            self.running += 1
            self.is_exclusive = claim.exclusive
            yield job, claim

    def release(self, claim: Claim) -> None:
        cpus, memory = self._share(claim)
        self._free_cpus += cpus
        self._free_memory += memory
        for name in claim.locks:
            del self._locked[name]
        self.running -= 1
        self.is_exclusive = False
        self._wake(claim.locks)

    def _wake(self, locks: Iterable[str]) -> None:
        """Wakes each line as far as a job that needs no other lock, and so is sure to take this one."""
        for name in locks:
            line = self._behind_lock[name]
            while line:
                entry = heapq.heappop(line)
                heapq.heappush(self._waiting, entry)
                if len(entry[3].locks) == 1:
                    break

    def _share(self, claim: Claim) -> tuple[int, int]:
        return min(claim.cpus, self._cpus), min(claim.memory, self._memory)

    def drain(self) -> list[T]:
        """Takes out every job that has not started."""
        entries = [*self._waiting, *(entry for line in self._behind_lock.values() for entry in line)]
        self._waiting.clear()
        self._behind_lock.clear()
        return [entry[4] for entry in entries]
