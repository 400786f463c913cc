"""The shared cache, against a real S3 server."""

import itertools
import json
import os
import shutil
import signal
import stat
import subprocess
import time

import pytest

from engine.files import remove_tree
from support import Project, finish, wait_until

pytestmark = [pytest.mark.toolchain, pytest.mark.programs("cc"), pytest.mark.xdist_group("s3")]

BUILDS = """
    steps:
      library:
        inputs: [answer.c]
        run: cc -shared -fPIC answer.c -o ${{ out }}/libanswer.so; echo built it
      program:
        inputs: [main.c]
        run: >-
          cc main.c -L${{ steps.library.out }} -lanswer
          -Wl,-rpath,${{ steps.library.out }} -o ${{ out }}/main
      prefixed:
        run: echo "prefix=${{ out }}" | tee ${{ out }}/config >> "$FLOW_VALUES"
      use:
        cache: false
        run: |
          ${{ steps.program.out }}/main > ${{ out }}/said
          test -f ${{ steps.prefixed.values.prefix }}/config
"""
SOURCES = {
    "answer.c": "int answer(void) { return 42; }\n",
    "main.c": '#include <stdio.h>\nint answer(void);\nint main(void) { printf("%d", answer()); }\n',
}
EVERYTHING = {"library", "program", "prefixed", "use"}


def waiting_for(file):
    return f"until [ -e {file} ]; do sleep 0.05; done"


def large(megabytes):
    return f"steps: {{large: {{run: 'head -c {megabytes}000000 /dev/urandom > ${{{{ out }}}}/data'}}}}"


class Lab:
    """Checkouts that share one remote."""

    def __init__(self, base, s3):
        self.base, self.s3, self.numbers = base, s3, itertools.count()
        self.prefix = os.urandom(4).hex()
        self.store = s3.store(self.prefix)

    def checkout(self, workflow=BUILDS, home="cache"):
        """Its cache is empty, and by default where the one before had its own."""
        project = Project(self.base / f"checkout{next(self.numbers)}", home=self.base / home)
        remove_tree(project.home)
        project.env |= self.s3.variables() | {"FLOW_REMOTE": f"s3://flow/{self.prefix}"}
        project.workflow(workflow, SOURCES)
        return project

    def objects(self, kind):
        return [item["path"] for item in self.store.list(f"cache/v1/{kind}").collect()]


@pytest.fixture
def lab(tmp_path, s3):
    return Lab(tmp_path, s3)


def warnings(finished):
    return [line for line in finished.stderr.splitlines() if line.startswith("warning:")]


def test_a_second_checkout_compiles_nothing_and_another_path_only_what_cannot_move(lab):
    assert lab.checkout().run().ran == EVERYTHING

    same = lab.checkout().run()
    assert (same.ran, same.read("use", "said")) == ({"use"}, "42")
    assert same.step("library").why == ["from the shared cache"]
    assert same.step("library").log.read_text() == "built it\n"

    shutil.rmtree(lab.base / "cache")
    moved = lab.checkout(home="elsewhere").run()
    assert (moved.ran, moved.read("use", "said")) == ({"program", "prefixed", "use"}, "42")
    assert f"the shared copy cannot move from the cache at {lab.base}/cache" in moved.step("program").why

    assert lab.checkout(home="elsewhere").run().ran == lab.checkout().run().ran == {"use"}


def test_an_entry_brings_those_that_it_refers_to(lab):
    """The second checkout's own copy of the dependency has another name than the one that is linked to."""
    workflow = """
        steps:
          data: {run: 'echo data > ${{ out }}/f'}
          link: {run: 'ln -s ${{ steps.data.out }}/f ${{ out }}/f'}
    """
    first = lab.checkout(workflow)
    first.run("data")
    linked_to = first.run("--force", "data").step("data").out
    second = lab.checkout(workflow)
    own = second.run("data", env={"FLOW_REMOTE": ""}).step("data").out

    ran = second.run()

    assert own != linked_to
    assert (ran.ran, ran.read("link", "f")) == (set(), "data\n")
    second.flow("cache", "verify")


def test_an_entry_that_holds_the_checkouts_path_is_used_only_there(lab):
    workflow = """
        params: {here: {type: path, default: answer.c}}
        steps: {note: {run: 'echo ${{ params.here }} > ${{ out }}/f'}}
    """
    first = lab.checkout(workflow)
    first.run()
    second = lab.checkout(workflow)

    ran = second.run()

    assert ran.read("note", "f") == f"{second.root}/answer.c\n"
    assert f"the shared copy holds the path {first.root}" in ran.step("note").why


def test_modes_links_empty_folders_and_odd_names_survive(lab):
    workflow = r"""
        steps:
          tree:
            run: |
              cd ${{ out }}
              mkdir -p empty deep/$(printf 'long%.0s' {1..60}) locked
              echo a > tool; echo b > private; echo c > locked/file; : > $'caf\xe9\n;'; ln tool twin
              ln -s tool link; ln -s /no/such/file dangling; ln -s deep folder-link
              chmod 755 tool; chmod 600 private; chmod 444 locked/file; chmod 555 locked
              touch -d 2020-01-01 tool
              echo version.tool=1.0 >> "$FLOW_VALUES"
    """

    def described(step):
        found = {path: path.lstat() for path in step.out.rglob("*")}
        return step.values, {
            path: (s.st_mode, path.readlink() if path.is_symlink() else path.is_file() and path.read_bytes())
            + ((int(s.st_mtime),) if path.name == "tool" and stat.S_ISREG(s.st_mode) else ())
            for path, s in found.items()
        }

    built = described(lab.checkout(workflow).run().step("tree"))
    fetched = lab.checkout(workflow).run().step("tree")

    assert fetched.status == "cached"
    assert described(fetched) == built
    assert len(built[1]) == 12


@pytest.mark.parametrize("kind", ["parts", "keys"])
def test_damage_costs_one_warning_and_a_build_that_repairs_it(lab, kind):
    lab.checkout().run()
    for name in lab.objects(kind):
        content = bytearray(lab.store.get(name).bytes())
        content[len(content) // 2] ^= 1
        lab.store.put(name, bytes(content))

    ran = lab.checkout().run()

    assert (ran.ran, ran.read("use", "said")) == (EVERYTHING, "42")
    [warning] = warnings(ran)
    assert "is damaged" in warning
    repaired = lab.checkout().run()
    assert (repaired.ran, warnings(repaired)) == ({"use"}, [])


def test_an_expired_object_is_a_miss_and_whoever_has_the_entry_sends_it_again(lab):
    lab.checkout().run()
    lab.store.delete(lab.objects("parts"))
    second = lab.checkout()

    ran = second.run()

    assert (ran.ran, warnings(ran)) == (EVERYTHING, [])
    lab.store.delete(lab.objects("parts"))
    assert second.run().ran == lab.checkout().run().ran == {"use"}


def test_a_killed_upload_leaves_no_record_and_the_next_run_finishes_it(lab):
    first = lab.checkout(large(80))
    running = first.start("run", "flow.yaml")
    wait_until(lambda: lab.objects("parts"))
    running.kill()
    finish(running, -signal.SIGKILL)

    assert lab.objects("keys") == []
    built = first.run().step("large")
    assert built.status == "cached"
    fetched = lab.checkout(large(80), home="elsewhere").run().step("large")
    assert fetched.status == "cached"
    subprocess.run(["cmp", built.out / "data", fetched.out / "data"], check=True)


def test_two_writers_of_one_key_are_harmless(lab):
    meeting = lab.base / "meeting"
    meeting.mkdir()
    wait = f"touch {meeting}/$$; until [ $(ls {meeting} | wc -l) -ge 2 ]; do sleep 0.05; done; head"
    workflow = large(20).replace("head", wait)
    writers = [lab.checkout(workflow, home=name).start("run", "flow.yaml", "--json") for name in "ab"]
    built = [finish(writer) for writer in writers]

    fetched = lab.checkout(workflow).run()

    assert [ran.ran for ran in (*built, fetched)] == [{"large"}, {"large"}, set()]
    assert (fetched.step("large").out / "data").read_bytes() in [
        (ran.step("large").out / "data").read_bytes() for ran in built
    ]


def test_a_forced_build_replaces_the_shared_one(lab):
    workflow = "steps: {stamp: {run: 'date +%N > ${{ out }}/f'}}"
    first = lab.checkout(workflow)
    first.run()
    forced = first.run("--force", "stamp").read("stamp", "f")

    assert lab.checkout(workflow).run().read("stamp", "f") == forced


def test_nothing_is_uploaded_during_a_measurement(lab):
    """The benchmark holds the machine until the test has watched the bucket stand still."""
    measuring, go = lab.base / "measuring", lab.base / "go"
    project = lab.checkout(f"""
        steps:
          large: {{run: 'head -c 80000000 /dev/urandom > ${{{{ out }}}}/data'}}
          bench:
            needs: [large]
            measure: {{run: 'touch {measuring}; {waiting_for(go)}', repeat: 1, warmup: 0}}
    """)
    running = project.start("run", "flow.yaml")
    wait_until(measuring.exists)
    before = lab.objects("parts")
    time.sleep(1.5)
    during = lab.objects("parts"), lab.objects("keys")
    go.touch()
    finish(running)

    assert during == (before, [])
    assert len(lab.objects("keys")) == 1


def test_an_upload_runs_beside_other_steps(lab):
    go = lab.base / "go"
    workflow = f"steps: {{first: {{run: echo}}, second: {{needs: [first], run: '{waiting_for(go)}'}}}}"
    running = lab.checkout(workflow).start("run", "flow.yaml")
    try:
        wait_until(lambda: lab.objects("keys"))
    finally:
        go.touch()
    finish(running)


def test_an_output_whose_input_changed_under_it_is_not_shared(lab):
    project = lab.checkout()
    project.workflow(f"steps: {{racy: {{inputs: [main.c], run: 'echo more >> {project.root}/main.c'}}}}")

    assert "an input changed while it ran" in project.run().stderr
    assert lab.objects("keys") == []


def test_read_only_by_choice_or_by_the_servers_refusal(lab, s3):
    assert warnings(lab.checkout().run("--remote-read-only")) == []
    assert lab.objects("") == []

    lab.checkout().run("library")
    reader = {"AWS_ACCESS_KEY_ID": s3.READER, "AWS_SECRET_ACCESS_KEY": s3.READER_SECRET}
    ran = lab.checkout().run(env=reader)

    assert ran.ran == EVERYTHING - {"library"}
    [warning] = warnings(ran)
    assert "takes no uploads: the server answered 403" in warning


def test_credentials_are_in_no_output_log_or_record(lab, s3):
    wrong = {"AWS_SECRET_ACCESS_KEY": "a-wrong-secret", "AWS_SESSION_TOKEN": "a-session-token"}
    project = lab.checkout("steps: {show: {run: env}}")
    refused = project.run("-vv", "--log-format=json", env=wrong)
    accepted = project.run("-vv", "--log-format=json", "--force", "show")

    assert refused.logged("remote trouble")
    assert accepted.logged("remote put")
    assert len(warnings(refused)) == 1
    written = [path.read_bytes() for path in lab.base.rglob("*") if path.is_file()]
    written += [bytes(lab.store.get(name).bytes()) for name in lab.objects("")]
    everything = b"".join([*written, refused.output.encode(), accepted.output.encode()])
    assert [text for text in (s3.KEY, s3.SECRET, *wrong.values()) if text.encode() in everything] == []


def test_offline_leaves_the_server_alone(lab):
    assert warnings(lab.checkout().run("--offline")) == []
    assert lab.objects("") == []


def test_history_travels_through_the_same_bucket(lab):
    workflow = "steps: {bench: {measure: {run: 'true', repeat: 2}}}"
    first, second = lab.checkout(workflow), lab.checkout(workflow)
    run = first.run().json["id"]
    first.flow("results", "push")

    assert second.flow("results", "pull", "--json").json["runs"] == [run]
    assert len(second.flow("show", run, "--json").json["measurements"]) == 3


@pytest.mark.parametrize("how", ["frozen", "killed"])
def test_a_server_that_stops_in_mid_run_costs_one_warning(lab, s3, how):
    reached, go = lab.base / "reached", lab.base / "go"
    pause = f"      pause: {{cache: false, needs: [library], run: 'touch {reached}; {waiting_for(go)}'}}\n"
    workflow = BUILDS.replace("      program:\n", f"{pause}      program:\n        needs: [pause]\n")
    go.touch()
    lab.checkout(workflow).run()
    go.unlink()
    reached.unlink()
    project = lab.checkout(workflow)
    running = project.start("run", "flow.yaml", "--json", "program", env={"FLOW_REMOTE_TIMEOUT": "4s"})
    wait_until(reached.exists)
    server = s3.processes["server"]
    try:
        server.send_signal(signal.SIGSTOP) if how == "frozen" else s3.stop("server")
        go.touch()
        ran = finish(running)
    finally:
        server.send_signal(signal.SIGCONT)

    assert ran.statuses == {"library": "cached", "pause": "ran", "program": "ran"}
    [warning] = warnings(ran)
    assert {"frozen": "no answer within 4 seconds", "killed": "connection refused"}[how] in warning
    record = json.loads((project.results / "runs" / ran.json["id"] / "run.json").read_text())
    assert record["warnings"] == [warning.removeprefix("warning: ")]
    assert project.run(env={"FLOW_REMOTE": ""}).read("use", "said") == "42"
