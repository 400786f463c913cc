"""The queue, whatever its jobs claim and in whatever order they end."""

from hypothesis import given
from hypothesis import strategies as st

from engine.execute.schedule import Claim, Queue

CPUS, MEMORY = 4, 10
claims = st.builds(
    Claim,
    cpus=st.integers(1, 6),
    memory=st.integers(0, 12),
    locks=st.sets(st.sampled_from("abc"), max_size=2).map(tuple),
    exclusive=st.sampled_from([False, False, False, True]),
)


@given(st.lists(st.tuples(claims, st.integers(0, 5)), max_size=25), st.randoms(use_true_random=False))
def test_every_job_starts_once_and_no_claim_is_broken(jobs, chance):
    queue, unadded, running, started = Queue(CPUS, MEMORY), list(enumerate(jobs)), [], []
    while unadded or running:
        if unadded and (not running or chance.random() < 0.6):
            number, (claim, priority) = unadded.pop()
            queue.add(number, claim, priority)
        else:
            queue.release(running.pop(chance.randrange(len(running))))
        for number, claim in queue.start():
            started.append(number)
            running.append(claim)
        locks = [name for claim in running for name in claim.locks]
        assert len(locks) == len(set(locks))
        assert sum(min(claim.cpus, CPUS) for claim in running) <= CPUS
        assert sum(min(claim.memory, MEMORY) for claim in running) <= MEMORY
        assert len(running) == 1 or not any(claim.exclusive for claim in running)
    assert sorted(started) == list(range(len(jobs)))
