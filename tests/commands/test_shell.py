"""`flow shell`."""

import os
import pty
import select
import subprocess

from support import finish, wait_until

WORKFLOW = """
    params: {version: 1.0}
    steps:
      tools: {run: "echo tool > ${{ out }}/name", exports: "export TOOLS=${{ out }}"}
      good:
        activate: [tools]
        inputs: [input.txt]
        secrets: [TOKEN]
        env: {VERSION: "${{ params.version }}"}
        run: cat input.txt ${{ steps.tools.out }}/name > ${{ out }}/both
      bad:
        activate: [tools]
        secrets: [TOKEN]
        run: echo half | tee left ${{ out }}/half; test -e mended
      after: {needs: [bad], run: "true"}
"""


def fail(project):
    project.workflow(WORKFLOW, files={"input.txt": "input\n"})
    return project.run("-p", "version=3.10", status=1, env={"TOKEN": "the old secret"})


def test_a_failed_step_is_as_it_was_left_and_can_be_tried_again(project):
    fail(project)
    script = 'cat left $FLOW_OUT/half $TOOLS/name; echo "$TOKEN ${MINE-}"; $FLOW_COMMAND'

    entered = project.flow("shell", "-c", script, status=1, env={"TOKEN": "new", "MINE": "x"})

    assert entered.stdout == "half\nhalf\ntool\nnew \nhalf\n"
    project.flow("shell", "bad", "--", "touch", "mended")
    project.flow("shell", "bad", "-c", "$FLOW_COMMAND")
    assert subprocess.run(["grep", "-rq", "the old secret", project.home], check=False).returncode == 1


def test_another_step_gets_a_fresh_folder_and_cannot_spoil_its_entry(project):
    run = fail(project)
    script = "ls; echo $VERSION $TOKEN; $FLOW_COMMAND; cat $FLOW_OUT/both; echo spoilt > $FLOW_OUT/both; pwd"

    *lines, folder = project.flow("shell", "good", "-c", script, env={"TOKEN": "new"}).stdout.splitlines()

    assert lines == ["input.txt", "3.10 new", "input", "tool"]
    assert run.read("good", "both") == "input\ntool\n"
    assert not os.path.exists(folder)
    assert project.flow("shell", "tools", "--", "printenv", "TOOLS").stdout == f"{run.step('tools').out}\n"


def test_what_cannot_be_entered_is_explained(project):
    first = fail(project).json["id"]
    fail(project)

    assert "is gone or in use" in project.flow("shell", "bad", "--run", first, "-c", "test ! -e left").stderr
    assert "needs bad, which did not succeed" in project.flow("shell", "after", status=2).stderr
    assert "cannot start nothing" in project.flow("shell", "good", "nothing", status=2).stderr
    project.flow("cache", "clear", "tools")
    assert "needs tools, whose output" in project.flow("shell", "good", status=2).stderr
    (project.root / "flow.yaml").unlink()
    assert project.flow("shell", "bad", "cat", "left").stdout == "half\n"


def test_neither_gc_nor_a_new_run_takes_the_folder_from_an_open_shell(project):
    fail(project)
    script = "touch mine; echo in; read -r; cat mine $FLOW_OUT/half $TOOLS/name"
    shell = project.start("shell", "bad", "-c", script, stdin=subprocess.PIPE)
    assert shell.stdout.readline() == "in\n"

    fail(project)
    project.flow("gc", "--max-size", "0")

    assert finish(shell).stdout == "half\ntool\n"


def test_on_a_terminal_it_prompts_with_the_id_as_text_and_survives_ctrl_c(project):
    project.workflow("steps: {s: {matrix: {v: ['$(touch oops)']}, run: 'false'}}")
    project.run(status=1)
    ours, theirs = pty.openpty()
    shell = project.start(
        "shell", stdin=theirs, stdout=theirs, stderr=theirs, preexec_fn=lambda: os.login_tty(0)
    )
    seen = bytearray()

    def shows(text):
        while select.select([ours], [], [], 0)[0]:
            seen.extend(os.read(ours, 4096))
        return text in seen

    try:
        wait_until(lambda: shows(b"(flow s[v=$(touch oops)]) w"))
        os.write(ours, b"sh -c 'echo a$((1+1))z; exec sleep 600'\n")
        wait_until(lambda: shows(b"a2z"))
        os.write(ours, b"\x03")
        wait_until(lambda: shows(b"^C"))
        os.write(ours, b"test -e oops || exit 7\n")
        assert shell.wait(60) == 7
        assert shows(b"as it was left")
    finally:
        shell.kill()
        os.close(ours)
        os.close(theirs)
