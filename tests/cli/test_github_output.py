"""What `flow` prints under GitHub Actions, read as the runner reads it."""

import io
import re

from hypothesis import given
from hypothesis import strategies as st

from engine.cli.terminal.github import _Inert

ACTIONS = {"GITHUB_ACTIONS": "true"}


def commands(text):
    """The lines that the runner would take for commands, if it knew every name."""
    return [line for line in re.split(r"[\r\n]", text) if line.lstrip().startswith("::") or "##[" in line]


def test_each_log_is_folded_and_a_failure_is_annotated(project):
    project.workflow("""
        steps:
          first: {run: echo one}
          "second": {needs: [first], matrix: {a: [1], b: [2]}, run: "echo two; exit 7"}
          optional: {run: exit 1, allow_failure: true}
    """)
    done = project.run("-j1", env=ACTIONS, status=1)

    assert "::group::log of first\none\n::endgroup::\n" in done.stderr
    assert re.search(r"^::error title=second\[a=1%2Cb=2\] failed::.*7", done.stderr, re.MULTILINE)
    assert "::warning title=optional failed::" in done.stderr
    assert done.statuses["first"] == "ran"
    assert "log of first" not in project.run(env=ACTIONS, status=1).stderr
    assert not commands(project.run("--force", "first", status=1).output)


def test_no_text_of_a_step_is_a_command(project):
    project.workflow(
        """
        steps:
          loud:
            inputs: [log.txt]
            run: cat log.txt; exit 1
          bench:
            measure:
              run: "echo '##[add-mask]x 5 ms'"
              parse: {regex: '(?P<name>\\S+) (?P<value>\\d+) (?P<unit>ms)'}
              repeat: 1
        """,
        files={
            "log.txt": b"::add-mask::a\n \t::add-mask::b\rc\r::add-mask::d\ne ##[add-mask]f\xff\nstd::map"
        },
    )
    done = project.flow("run", "flow.yaml", env=ACTIONS, status=1)

    assert "std::map" in done.stderr
    assert "## [add-mask]x" in done.stdout
    names = {re.match(r"::(\w+)", line)[1] for line in commands(done.stdout + "\n" + done.stderr)}
    assert names == {"group", "endgroup", "error"}


@given(st.lists(st.text(" \t\r\n:#[a", max_size=6), max_size=8))
def test_text_is_inert_however_it_is_split_and_only_gains_spaces(pieces):
    stream = _Inert(io.StringIO())
    for piece in pieces:
        stream.write(piece)
    assert not commands(stream.getvalue())
    assert stream.getvalue().replace(" ", "") == "".join(pieces).replace(" ", "")


def test_a_long_log_is_cut_to_its_end(project):
    project.workflow("steps: {chatty: {run: seq 500000}}")
    stderr = project.run(env=ACTIONS).stderr
    assert "bytes are only in" in stderr
    assert "\n500000\n::endgroup::" in stderr
    assert len(stderr) < 1_100_000


def test_a_workflows_mistakes_are_annotated_on_their_lines(project):
    project.workflow("steps:\n  a:\n    run: echo\n    imputs: [x]\n    tymeout: 1s\n", name="perf/flow.yaml")
    env = ACTIONS | {"GITHUB_WORKSPACE": str(project.root)}
    done = project.flow("check", "flow.yaml", env=env, cwd=project.root / "perf", status=2)

    first, second = commands(done.stderr)
    assert first.startswith("::error title=flow,file=perf/flow.yaml,line=4,col=5::")
    assert "%0A  hint: did you mean 'inputs'?" in first
    assert "line=5" in second


def test_colours_and_controls_in_a_name_reach_neither_annotations_nor_csv(project):
    project.workflow(r"""
        steps:
          bench:
            measure:
              name: "\e[31m=red\e[0m\a"
              run: printf 'a\0\033[1mb 1\n'
              repeat: 1
              warmup: 0
              parse: {regex: '(?P<name>\S+) (?P<value>\d+)', better: lower}
          bad: {matrix: {n: ["x\e[31my"]}, run: exit 1}
    """)

    annotations = "\n".join(commands(project.run(env=ACTIONS, status=1).stderr))
    exported = project.flow("export", "csv").stdout

    assert "::error title=bad[n=" in annotations and ",'=red," in exported and ",ab," in exported
    assert not re.search(r"[\0\a\x1b]", annotations + exported)
