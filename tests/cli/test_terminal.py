"""What a run shows on a terminal, and what the launcher does."""

import os
import pty
import subprocess
from contextlib import suppress

import pytest

from support import ROOT, finish


@pytest.mark.parametrize("no_color", ["", "1"])
def test_a_terminal_shows_the_running_step_and_then_gets_its_cursor_back(project, tmp_path, no_color):
    project.workflow(f"""
        steps:
          slow:
            matrix: {{style: [bold]}}
            timeout: 60
            run: printf 'at 40%%\\e]0;title\\a\\n'; until [ -e {tmp_path}/go ]; do sleep 0.05; done
    """)
    ours, theirs = pty.openpty()
    process = project.start(
        "run", "flow.yaml", stdout=theirs, stderr=theirs, env={"TERM": "xterm", "NO_COLOR": no_color}
    )
    os.close(theirs)
    shown = b""
    with suppress(OSError):
        while chunk := os.read(ours, 4096):
            shown += chunk
            if b"at 40%" in shown:
                (tmp_path / "go").touch()
    os.close(ours)
    finish(process)

    assert b"slow[style=bold]" in shown.partition(b"at 40%")[0]
    assert b"title" not in shown
    assert shown.rindex(b"\x1b[?25h") > shown.rindex(b"\x1b[?25l")
    assert (b"\x1b[32m" in shown) == (not no_color)


def test_piped_output_is_plain_lines(project):
    project.workflow("steps: {a: {run: echo a}}")
    lines = project.flow("run", "flow.yaml").stdout.splitlines()
    assert lines[0] == "run     a (not in the cache)"
    assert lines[1].startswith("ran     a (")
    assert lines[2].startswith("flow passed in ")


def test_the_launcher_works_from_any_folder_and_through_a_link(project):
    project.workflow("steps: {a: {run: echo a}}", files={"engine.py": "raise SystemExit('the wrong one')"})
    (project.root / "link").symlink_to(ROOT / "flow")
    command = ["./link", "run", "flow.yaml", "--json"]
    process = subprocess.Popen(command, cwd=project.root, env=project.env, stdout=subprocess.PIPE, text=True)
    assert finish(process).ran == {"a"}
