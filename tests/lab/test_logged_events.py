"""What the diagnostic log says of locks, leases, git and the shared cache."""

import shutil
import signal

import pytest

from support import commit, finish, wait_until

LOGGING = ("-vv", "--log-format=json")
HOLDING = """
    params: {token: ""}
    steps:
      hold:
        locks: [gpu]
        run: touch ${{ env.PWD }}/held; until [ -e ${{ env.PWD }}/go ]; do sleep 0.02; done
"""


@pytest.fixture
def holder(project):
    project.workflow(HOLDING, name="holding.yaml")
    running = project.start("run", "holding.yaml", "-p", "token=hunter2")
    wait_until((project.root / "held").exists)
    yield running
    project.write("go", "")
    finish(running, None)


@pytest.mark.parametrize(
    ("step", "lock"),
    [
        ("{locks: [gpu], run: 'true'}", "the lock 'gpu'"),
        ("{measure: {run: 'true', warmup: 0, repeat: 1}}", "the machine"),
    ],
)
def test_a_wait_for_a_lock_names_its_holder_and_not_its_params(project, holder, step, lock):
    project.workflow(f"steps: {{wait: {step}}}")
    log = project.write("log", "")

    waiting = project.start("run", "flow.yaml", *LOGGING, f"--log-file={log}")
    wait_until(lambda: "lock busy" in log.read_text())
    project.write("go", "")
    run = finish(waiting)

    run.stderr = log.read_text()
    [busy], [ended] = run.logged("lock busy"), run.logged("lock wait ended")
    [held_by] = busy["holders"]
    assert (busy["step"], busy["lock"], ended["lock"]) == ("wait", lock, lock)
    assert (held_by["pid"], held_by["command"][1:]) == (holder.pid, ["run", "holding.yaml"])
    assert ended["seconds"] > 0


def test_leases_are_logged_when_taken_released_and_found_abandoned(project, holder):
    [killed] = project.home.glob("v1/leases/[0-9a-f]*")
    holder.send_signal(signal.SIGKILL)
    holder.wait()
    project.workflow("steps: {other: {run: 'true'}}")

    run = project.run(*LOGGING)

    assert run.logged("lease taken")[0]["lease"] == run.logged("lease released")[0]["lease"]
    assert [event["lease"] for event in run.logged("lease abandoned")] == [killed.name]


def test_a_git_call_is_logged_without_the_urls_password(project, tmp_path):
    commit(tmp_path / "source", {"f": "1"})
    url = "https://me:hunter2@127.0.0.1:1/source"
    project.workflow(f"steps: {{source: {{git: {{url: '{url}'}}}}}}")
    rewrite = {
        "GIT_CONFIG_COUNT": "1",
        "GIT_CONFIG_KEY_0": f"url.{tmp_path}/source.insteadOf",
        "GIT_CONFIG_VALUE_0": url,
    }

    run = project.run(*LOGGING, env=rewrite)

    [fetch] = [call for call in run.logged("git call") if call["arguments"][0] == "fetch"]
    assert "https://***@127.0.0.1:1/source" in fetch["arguments"]
    assert fetch["status"] == 0
    assert "hunter2" not in run.stderr


def test_transfers_are_logged_with_their_sizes(project, tmp_path):
    remote = tmp_path / "remote"
    project.workflow("steps: {build: {run: 'echo 1 > ${{ out }}/f'}}")

    sent = project.run(*LOGGING, f"--remote={remote}").logged("remote put")
    shutil.rmtree(project.home)
    received = project.run(*LOGGING, f"--remote={remote}").logged("remote get")

    sizes = {
        str(file.relative_to(remote)): file.stat().st_size for file in remote.rglob("*") if file.is_file()
    }
    assert {event["object"]: event["bytes"] for event in sent} == sizes
    [part] = [event for event in received if "/parts/" in event["object"]]
    assert (part["step"], part["bytes"]) == ("build", sizes[part["object"]])
