"""Signals, kills, floods, full disks and odd paths."""

import json
import os
import resource
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import pytest

from support import FLOW, Project, finish, wait_until


def is_alive(pid):
    try:
        return Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[0] != "Z"
    except OSError:
        return False


def tree_workflow(project, tmp_path, extra=""):
    """A step with a child, a grandchild in a session of its own, and an orphan. Returns their pids' file."""
    pids = tmp_path / "pids"
    project.workflow(f"""
        steps:
          first: {{run: echo first}}
          tree:
            needs: [first]
            {extra}
            run: |
              [ ! -e {tmp_path}/go ] || exit 0
              echo half > ${{{{ out }}}}/f
              sleep 600 & echo $! >> {pids}
              setsid sleep 600 & echo $! >> {pids}
              (setsid sleep 600 & echo $! >> {pids})
              echo $$ >> {pids}
              wait
          last: {{needs: [tree], run: echo last}}
    """)
    return lambda: pids.exists() and len(found := pids.read_text().split()) == 4 and found


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM, signal.SIGHUP])
def test_a_signal_ends_the_whole_tree_and_leaves_a_true_record(project, tmp_path, number):
    started = tree_workflow(project, tmp_path)
    process = project.start(
        "run", "flow.yaml", "--json", preexec_fn=lambda: signal.signal(number, signal.SIG_DFL)
    )
    pids = wait_until(started)
    process.send_signal(number)

    result = finish(process, 128 + number)

    wait_until(lambda: not any(map(is_alive, pids)), 5)
    assert result.statuses == {"first": "ran", "tree": "cancelled", "last": "cancelled"}
    assert json.loads(next(project.results.glob("runs/*/run.json")).read_text())["status"] == "cancelled"
    (tmp_path / "go").touch()
    again = project.run()
    assert again.ran == {"tree", "last"}
    assert not os.listdir(again.step("tree").out)


def test_after_kill_9_no_step_lives_on_and_the_next_run_needs_nothing(project, tmp_path):
    started = tree_workflow(project, tmp_path, "locks: [gpu]")
    process = project.start("run", "flow.yaml", start_new_session=True)
    pids = wait_until(started)
    os.killpg(process.pid, signal.SIGKILL)
    finish(process, -9)

    wait_until(lambda: not any(map(is_alive, pids)), 10)
    killed = project.flow("show", "--json")
    assert (killed.json["status"], killed.statuses) == ("interrupted", {"first": "ran", "tree": "cancelled"})
    (tmp_path / "go").touch()
    assert project.run().ran == {"tree", "last"}


def test_a_time_out_ends_the_whole_tree(project, tmp_path):
    started = tree_workflow(project, tmp_path, "timeout: 2s")
    result = project.run(status=1)
    assert result.step("tree").error == "timed out after 2 seconds"
    wait_until(lambda: not any(map(is_alive, started())), 5)


@pytest.mark.slow
def test_a_step_gets_a_grace_period_and_is_then_killed(project):
    project.workflow("""
        defaults: {timeout: 1s}
        steps:
          tidy: {run: "trap 'sleep 0.3; echo tidied; exit 0' TERM; while :; do sleep 600 & wait; done"}
          stubborn: {run: "trap '' TERM; sleep 600"}
    """)
    result = project.run("-j2", status=1)
    assert set(result.statuses.values()) == {"failed"}
    assert "tidied" in result.step("tidy").log.read_text()


@pytest.mark.parametrize("secrets", ["[]", "[TOKEN]"])
@pytest.mark.slow
def test_unruly_steps_neither_hang_nor_swell_flow(project, secrets):
    size = 2_000_000_000 if secrets == "[]" else 200_000_000
    project.workflow(f"""
        defaults: {{secrets: {secrets}, timeout: 5m, allow_failure: true}}
        steps:
          flood: {{run: "head -c {size // 2} /dev/zero & head -c {size // 2} /dev/zero >&2; wait; false"}}
          bytes: {{run: "printf 'caf\\\\xe9 \\\\xff\\\\e[2J'; false"}}
          pipes: {{run: mkfifo $FLOW_VALUES $FLOW_SUMMARY}}
          stdin: {{run: "cat; echo read"}}
          child: {{run: "setsid sleep 600 & echo $!"}}
    """)
    measured = "import resource, subprocess, sys; subprocess.run(sys.argv[1:], check=True); "
    measured += "print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)"
    reading, writing = os.pipe()
    done = subprocess.run(
        [sys.executable, "-c", measured, *FLOW, "run", "flow.yaml"],
        env=project.env | {"TOKEN": "hunter2"},
        cwd=project.root,
        stdin=reading,
        capture_output=True,
        check=True,
    )
    os.close(reading)
    os.close(writing)
    logs = next(project.results.glob("runs/*/logs"))
    assert int(done.stdout.split()[-1]) * 1024 < 150_000_000
    assert (logs / "flood.log").stat().st_size == size
    (logs / "flood.log").unlink()
    assert (logs / "bytes.log").read_bytes() == b"caf\xe9 \xff\x1b[2J"
    assert "| caf� �\n" in done.stderr.decode()
    assert (logs / "stdin.log").read_text() == "read\n"
    wait_until(lambda: not is_alive(int((logs / "child.log").read_text())), 5)


def test_a_reader_that_goes_away_costs_no_result(project):
    project.workflow("steps: {a: {run: sleep 0.3}, b: {needs: [a], run: echo b}}")
    process = project.start("run", "flow.yaml")
    process.stdout.close()
    process.wait()
    process.stderr.close()
    assert project.run().statuses == {"a": "cached", "b": "cached"}


def test_a_fault_within_flow_fails_its_step_and_hangs_nothing(project):
    project.workflow("steps: {a: {run: echo a}}")
    broken = (
        "import sys; sys.modules['engine.execute.step_run'] = None; from engine.cli.main import main; main()"
    )
    command = [sys.executable, "-I", "-c", broken, "run", "flow.yaml"]
    done = subprocess.run(
        command, cwd=project.root, env=project.env, capture_output=True, timeout=60, check=False
    )
    assert done.returncode == 1
    assert b"failed  a: an error within flow itself" in done.stderr


def test_closed_and_full_streams_give_no_traceback(project):
    project.workflow("steps: {a: {run: echo a}}")
    assert project.flow("run", "flow.yaml", preexec_fn=lambda: os.closerange(0, 3)).output == ""
    with open("/dev/full", "w") as full:
        assert "No space left" in project.run(stdout=full, status=2).stderr


def test_odd_paths_work_for_the_checkout_the_cache_and_the_results(tmp_path):
    project = Project(tmp_path / 'my "odd" it\'s $é;x')
    project.workflow(
        """
        steps:
          tool:
            inputs: ["*.txt"]
            run: printf '#!/bin/sh\\necho tool\\n' > ${{ out }}/hello; chmod +x "${{ out }}/hello"; cat *.txt
            exports: export PATH=${{ out }}:$PATH
          use:
            activate: [tool]
            publish: é
            run: hello > '${{ out }}/f'; flow --version; touch ${{ work }}/x; echo a=b > "$FLOW_VALUES"
        """,
        files={"a; b'.txt": "x", os.fsdecode(b"caf\xe9.txt"): "y"},
    )
    assert project.run().ran == {"tool", "use"}
    assert (project.results / "published/é/f").read_text() == "tool\n"
    assert not project.run().ran
    project.write(os.fsdecode(b"caf\xe9.txt"), "z")
    assert project.run().step("tool").why == ["caf?.txt changed"]


def in_namespace(project, script, *options):
    """Runs a script, in which `flow` is flow, in a namespace of its own."""
    if not shutil.which("unshare") or subprocess.run(["unshare", *options, "true"], check=False).returncode:
        pytest.skip("no user namespaces")
    command = ["unshare", *options, "bash", "-c", f'flow() {{ {" ".join(FLOW)} "$@"; }}\n{script}']
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    return finish(subprocess.Popen(command, env=project.env, cwd=project.root, text=True, **pipes))


def test_a_user_who_is_not_root_can_clear_what_steps_made_read_only(project):
    project.workflow("""
        steps:
          a:
            publish: a
            run: id -u; mkdir -p ro/x ${{ out }}/ro; touch ${{ out }}/ro/f; chmod -R a-w . ${{ out }}/ro
    """)
    script = """
        set -e; flow run flow.yaml; flow logs a; flow run flow.yaml --force a
        flow cache clear; flow run flow.yaml
        chmod -R a-w "$FLOW_HOME"; flow run flow.yaml || echo "status $?"; chmod -R u+w "$FLOW_HOME"
    """
    result = in_namespace(project, script, "--user", "--map-user=1000", "--map-group=1000")
    assert result.stdout.count("1 ran") == 3
    assert "\n1000\n" in result.stdout
    assert "status 2" in result.stdout
    assert "cannot write the cache" in result.stderr


@pytest.mark.parametrize("full", ["$FLOW_HOME", "results"])
def test_a_full_disk_is_a_clear_error_and_earlier_results_stay_whole(project, full):
    project.workflow("""
        params: {n: 1}
        steps:
          a: {run: "seq ${{ params.n }}0000 | tee ${{ out }}/f"}
    """)
    script = f"""
        mkdir -p {full}; mount -t tmpfs -o size=1m none {full}
        flow run flow.yaml --label before >&2; cat /dev/zero > {full}/filler 2>/dev/null
        flow run flow.yaml -p n=2 >&2; echo $?
        rm {full}/filler; flow show before --json | grep -c '"status": "passed"'
        flow run flow.yaml -p n=2 >&2; wc -l < "$(flow path a)/f"
    """
    result = in_namespace(project, script, "--user", "--map-root-user", "--mount")
    status, *rest = result.stdout.split()
    assert status in ("1", "2")
    assert rest == ["1", "20000"]
    assert "No space left on device" in result.stderr


def test_many_steps_need_few_open_files(project):
    project.workflow("steps: {a: {matrix: {n: '${{ range(150) }}'}, run: 'echo ${{ matrix.n }}'}}")
    few = lambda: resource.setrlimit(resource.RLIMIT_NOFILE, (64, 64))  # noqa: E731
    assert len(project.run("-j2", preexec_fn=few).ran) == 150
