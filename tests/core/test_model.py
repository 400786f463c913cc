"""After any edits, and after a kill at any moment, a run gives what a clean build gives.

FLOW_TEST_EDITS and FLOW_TEST_KILLS make the runs long.
"""

import os
import random
import signal
import time

from core.model import Model
from support import Project, finish

EDITS = int(os.environ.get("FLOW_TEST_EDITS", "40"))
KILLS = int(os.environ.get("FLOW_TEST_KILLS", "8"))
EDITS_PER_GRAPH = 20 if EDITS < 200 else 100


def assert_clean(result, model):
    for name, (_, expected) in model.expected().items():
        assert os.listdir(result.step(name).out) == ["result"]
        assert result.read(name, "result") == expected, name


def test_random_edits_give_a_clean_builds_outputs_and_run_nothing_needlessly(tmp_path):
    for seed in range(EDITS // EDITS_PER_GRAPH):
        chance, project = random.Random(seed), Project(tmp_path / str(seed))
        model = Model(project, chance)
        cached = {}
        for number in range(EDITS_PER_GRAPH):
            kind = model.edit()
            if chance.random() < 0.15:
                limit = chance.choice(["", "", f"max_size: {chance.randrange(2000)}", "unused: 0"])
                project.write(
                    "policy.yaml", f"{{retention: {{cache: {{{limit}}}}}, steps: {{a: {{run: ls}}}}}}"
                )
                project.flow("gc", "policy.yaml")
                cached = {seen: out for seen, out in cached.items() if out.exists() or not limit}

            result = project.run()

            needed = sorted(name for name, (seen, _) in model.expected().items() if seen not in cached)
            assert model.take_tally() == sorted(result.ran) == needed, (seed, number, kind)
            assert all(result.step(name).why for name in needed)
            assert_clean(result, model)
            cached |= {seen: result.step(name).out for name, (seen, _) in model.expected().items()}


def test_after_a_kill_at_any_moment_the_next_run_gives_a_clean_builds_outputs(project):
    chance = random.Random(0)
    model = Model(project, chance, pause=0.01)
    began = time.monotonic()
    project.run()
    usual, interrupted = time.monotonic() - began, 0
    for number in range(KILLS):
        model.edit()
        for step in model.steps.values():
            step["setting"] = str(number)
        model.write()
        process = project.start("run", "flow.yaml")
        # Half of the kills come at any time, and half just after a step has begun.
        if number % 2:
            time.sleep(chance.uniform(0, usual))
        else:
            for _ in range(chance.randint(1, len(model.steps))):
                process.stdout.readline()
            time.sleep(chance.uniform(0, 0.02))
        process.send_signal(signal.SIGKILL)
        interrupted += finish(process, None).status == -signal.SIGKILL
        model.take_tally()

        assert_clean(project.run(), model)

        assert not project.run().ran
    assert interrupted >= KILLS // 2
    print(f"{interrupted} of {KILLS} kills met a run")
    assert not {run["status"] for run in project.flow("runs", "--json").json} - {"passed", "interrupted"}
