"""Paths that are not UTF-8, very deep folders, output that nobody reads, and an early Ctrl-C."""

import hashlib
import io
import os
import signal
import subprocess
import sys
import tarfile

import pytest

from engine.files import remove_tree
from support import Project, finish

LATIN = os.fsdecode(b"caf\xe9")
SIMPLE = "steps: {a: {run: echo hello}}"


@pytest.fixture
def project(tmp_path):
    yield Project(tmp_path)
    # pytest's own removal recurses.
    remove_tree(tmp_path)


def test_a_workflow_or_cache_whose_path_is_not_utf8_is_refused_before_anything_runs(project):
    project.workflow(SIMPLE)
    project.workflow(SIMPLE, name=f"{LATIN}/flow.yaml")

    workflow = project.run(workflow=f"{LATIN}/flow.yaml", status=2)
    cache = project.run(env={"FLOW_HOME": str(project.root / LATIN)}, status=2)

    assert f"the workflow is not UTF-8: {project.root}/caf\\xe9/flow.yaml" in workflow.stderr
    assert "the cache is not UTF-8" in cache.json["errors"][0]["problem"]
    assert not project.results.exists()


def test_results_and_inputs_may_have_paths_that_are_not_utf8(project):
    project.workflow("steps: {a: {inputs: ['caf*/f'], run: 'cat */f'}}", {f"{LATIN}/f": "one"})

    step = project.run("--results", f"r{LATIN}").step("a")

    assert step.status == "ran"
    assert "/rcaf\\xe9/runs/" in str(step.log)


def test_text_that_cannot_be_a_path_or_be_stored_costs_at_most_its_step(project):
    project.write(f"{LATIN}/f", "")
    project.workflow(
        r"""
        steps:
          variable: {run: 'echo ${{ env.X }}'}
          repository: {git: {url: '${{ env.X }}'}}
          values: {run: 'printf "latin=caf\351\nnul=a\0b" > "$FLOW_VALUES"'}
          outputs: {run: 'true', outputs: ['${{ steps.values.values.nul }}']}
          copy: {run: 'true', copy: {"a\0b": '${{ steps.values.out }}'}}
          file: {download: {url: 'file://ROOT/caf%E9/f', sha256: EMPTY}}
        """.replace("ROOT", str(project.root)).replace("EMPTY", hashlib.sha256().hexdigest())
    )

    run = project.run(env={"X": LATIN}, status=1)

    assert {step["id"]: step["error"] for step in run.json["steps"] if step["status"] != "ran"} == {
        "variable": "a name or value is not UTF-8",
        "repository": f"its `url` is not UTF-8: {project.root}/caf\\xe9",
        "outputs": "a path in `outputs` holds a NUL character",
        "copy": "a path in `copy` holds a NUL character",
    }
    assert "values: its value 'latin' has bytes that are not UTF-8" in run.stderr


def test_huge_counts_and_a_removed_current_folder(project):
    project.workflow(SIMPLE)
    project.run()
    (gone := project.root / "gone").mkdir()

    assert project.flow("logs", "a", "--tail", "9" * 30).stdout == "hello\n"
    assert "there is no run" in project.flow("show", f"latest~{'9' * 5000}", status=2).stderr
    homeless = project.flow("runs", cwd=gone, preexec_fn=gone.rmdir, status=2)
    assert "the current folder has been removed" in homeless.stderr


def test_a_thousand_nested_folders_are_unpacked_copied_and_published(project):
    deep = "d/" * 1100 + "file"
    with tarfile.open(project.root / "deep.tar", "w") as archive:
        locked = tarfile.TarInfo("d")
        locked.type, locked.mode = tarfile.DIRTYPE, 0o500
        archive.addfile(locked)
        archive.addfile(tarfile.TarInfo(deep), io.BytesIO())
    checksum = hashlib.sha256((project.root / "deep.tar").read_bytes()).hexdigest()
    project.workflow(f"""
        steps:
          get:
            download: {{url: "file://{project.root}/deep.tar", sha256: "{checksum}", unpack: true}}
            publish: deep
          use:
            copy: {{.: "${{{{ steps.get.out }}}}"}}
            run: test -f {deep}
    """)

    assert project.run().ran == {"get", "use"}
    assert (project.results / "published/deep" / deep).is_file()
    assert "no result file" in project.flow("import", "results/published", status=2).stderr


def test_folders_deeper_than_a_path_can_name_are_sized_and_cleared(project):
    level = "d" * 200
    project.workflow(f"""
        steps:
          a:
            run: |
              cd ${{{{ out }}}}
              for _ in $(seq 45); do mkdir {level}; cd {level}; done
              head -c 3000000 /dev/zero > large
              chmod 500 . ..
    """)

    error = project.run(status=1).step("a").error
    cleared = project.flow("cache", "clear", "--json").json

    assert error.endswith("File name too long")
    assert len(error) < 300
    assert cleared["freed"] > 3_000_000
    assert not os.listdir(project.home / "v1/trash")


@pytest.mark.skipif(os.geteuid() == 0, reason="root can read any folder")
def test_an_unreadable_folder_in_an_output_is_named_and_counted(project):
    project.workflow(
        "steps: {a: {run: 'cd ${{ out }}; mkdir x; head -c 1000000 /dev/zero > x/f; chmod 0 x'}}"
    )

    step = project.run(status=1).step("a")

    assert step.error == f"{step.out}/x: Permission denied"
    assert project.flow("cache", "clear", "--json").json["freed"] > 1_000_000


def test_check_refuses_a_publish_name_that_no_folder_can_have(project):
    project.workflow(f"steps: {{a: {{run: 'true', publish: {'é' * 128}}}}}")

    assert "can have 255 bytes, and this has 256" in project.flow("check", "flow.yaml", status=2).stderr


@pytest.fixture
def closed_pipe():
    reading, writing = os.pipe()
    os.close(reading)
    yield writing
    os.close(writing)


@pytest.mark.parametrize(("code", "status", "recorded"), [(0, 141, "passed"), (1, 1, "failed")])
def test_a_run_that_nobody_reads_records_its_results(project, closed_pipe, code, status, recorded):
    project.workflow(f"steps: {{a: {{run: 'echo a'}}, b: {{needs: [a], run: 'exit {code}'}}}}")

    streams = {"stdout": closed_pipe, "stderr": closed_pipe}
    # There all progress goes to stderr, whose loss changes no status.
    project.flow("run", "flow.yaml", **streams, env={"GITHUB_ACTIONS": "true"}, status=code)
    project.flow("run", "flow.yaml", **streams, status=status)

    runs = project.flow("show", "latest~1", "--json", status=None)
    assert runs.json["status"] == recorded
    assert runs.statuses["b"] == ("failed" if code else "ran")


def test_output_to_a_full_disk_is_an_error(project, closed_pipe):
    project.workflow(SIMPLE)
    with open("/dev/full", "w") as full:
        run = project.run(stdout=full, status=2)
        listed = project.flow("runs", stdout=full, status=2)
        project.flow("show", "nothing", stderr=full, status=2)

    assert run.stderr.endswith(listed.stderr)
    assert listed.stderr == "flow: cannot write the output: No space left on device\n"
    assert project.flow("runs", stdout=closed_pipe, status=141).stderr == ""


def test_ctrl_c_while_flow_is_loading_shows_no_traceback():
    interrupted_import = """if True:
        import os, runpy, signal, sys
        def hook(event, arguments):
            if event == "import" and arguments[0] == "click":
                os.kill(os.getpid(), signal.SIGINT)
        sys.addaudithook(hook)
        runpy.run_module("engine", run_name="__main__")
    """
    command = [sys.executable, "-I", "-c", interrupted_import]

    assert finish(subprocess.Popen(command, stderr=subprocess.PIPE, text=True), -signal.SIGINT).stderr == ""
