"""A bad workflow is refused before anything runs, with a place, a cause and a hint."""

import json
import os

import pytest

from support import ROOT, finish

SLIPS = [
    ("steps:\n  a:\n    rnu: ls", "3:5: unknown key 'rnu'", "did you mean 'run'?"),
    ("step:\n  a: {run: ls}", "1:1: unknown key 'step'", "did you mean 'steps'?"),
    ("steps:\n  build: {run: ls}\n  b: {run: ls, needs: [biuld]}", "3:24: unknown step", "'build'"),
    ("steps:\n  build: {run: ls}\n  b:\n    run: ls ${{ steps.biuld.out }}", "4:17: unknown step", "'build'"),
    ("params: {size: 1}\nsteps:\n  a:\n    run: ls ${{ params.szie }}", "4:17: unknown param", "'size'"),
    ("steps:\n  a:\n    run: ls\n    run: pwd", "4:5: 'run' is given twice, on lines 3 and 4", "remove"),
    ("steps:\n  a:\n\trun: ls", "3:1: a tab", "use spaces"),
    ("steps:\n  a:\n    run: ls {{ out }}", "3:13: an expression needs a $", "${{ out }}"),
    ("steps:\n  a:\n    run: [ls, ${{ out }}]", "3:15: bad YAML", "in quotes"),
    ("steps:\n  a:\n    run: ls ${{ out", "3:10: this ${{ is never closed", "}}"),
    ("steps:\n  a:\n    run: ls\n    inputs: [flow.yml]", "4:14: the input 'flow.yml'", "'flow.yaml'"),
    ("steps:\n  a:\n    run: ls\n    inputs: [/etc/passwd]", "4:14: the input", "type: path"),
    ("steps:\n  a:\n    run: ls\n    tools: [no-such-tool]", "4:13: the tool 'no-such-tool'", "install"),
    ("steps:\n  a:\n    run: ls\n    timeout: soon", "4:14: 'soon' is not a duration", "15m"),
    ("steps:\n  a:\n    run: ls\n    git: {url: x}", "4:5: a step has one action", "two steps"),
    ("steps:\n  a: {uses: 'flow:oneap'}", "2:13: the library has no", "flow:oneapi"),
    ("steps:\n  a: {download: {url: 'https://example.org/f'}}", "2:7: `download` needs a checksum", "sha256"),
    (
        "steps:\n  a: {run: ls}\n  b: {run: ls, matrix: {x: '${{ steps.a.out }}'}}",
        "3:33: 'steps' cannot",
        "before",
    ),
    ("steps:\n  a: {secrets: [PATH], run: 'ls ${{ env.PATH }}'}", "2:37: the secret PATH", "secrets"),
    ("params: {x: a b}\nsteps:\n  a:\n    run: echo `ls ${{ params.x }}`", "4:23: the value", "env:"),
    ("steps:\n  a: {run: \"ls ${{ ''.__class__ }}\"}", "2:20: ", "unsafe"),
    ("steps:\n  a: {measure: {run: ls, compare: x}, matrix: {y: [1]}}", "2:35: the matrix has no axis", "y"),
    ("steps:\n  a: {run: echo one, two}", "2:22: unknown key 'two'", "a comma ends a value"),
    ("steps:\n  a:\n    run:\xa0ls\n    cpus: 1", "3:9: a no-break space", "plain one"),
    ("```yaml\nsteps: {}\n```", "1:1: bad YAML", "Markdown"),
    ("steps:\n  a: {run: 'echo ${{ 10 ** 5000 }}'}", "2:22: the expression makes a number", "digits"),
    ("steps:\n  a: {run: ls, env: \"${{ {'a b': 1} }}\"}", "2:21: 'a b' cannot name a variable", "letters"),
    ("require: [{that: false, message: '${{ 1 }}'}]\nsteps: {a: {run: ls}}", "1:18: 1", "^"),
    (
        "steps:\n  a: {inputs: [flow.yaml], exports: source flow.yaml}",
        "2:7: `inputs` does not reach",
        "cp FILE",
    ),
    ("steps:\n  a: {inputs: [flow.yaml, '!*.yaml'], run: ls}", "2:16: the input 'flow.yaml'", "excluded"),
    ("", "1:1: a workflow must be a map", "steps"),
]


@pytest.mark.parametrize(("text", "error", "hint"), SLIPS)
def test_a_slip_gets_its_place_and_a_hint(project, text, error, hint):
    project.write("flow.yaml", f"{text}\n")
    stderr = project.flow("run", "flow.yaml", status=2).stderr
    assert stderr.startswith(f"flow.yaml:{error}"), stderr
    assert hint in stderr
    assert not project.results.exists()


def test_check_reports_all_errors_at_once_with_the_chain_of_templates(project):
    project.write("inner.yaml", "steps:\n  deep:\n    run: echo ${{ params.nope }}\n")
    project.write("middle.yaml", "steps:\n  inner: {uses: ./inner.yaml}\n")
    project.workflow("""
        steps:
          a: {run: ls, ouputs: [x]}
          b: {run: ls, needs: [nobody]}
          c: {uses: ./middle.yaml}
          d: {run: "ls ${{ steps.e.out }}"}
          e: {run: ls, needs: [f]}
          f: {run: ls, activate: [d]}
          g: {download: {url: "ftp://example.org/f"}}
    """)
    result = project.flow("check", "flow.yaml", "--json", status=2)
    places = [(os.path.basename(error["file"]), error["line"]) for error in result.json["errors"]]
    assert places == [
        ("flow.yaml", 2),
        ("flow.yaml", 3),
        ("flow.yaml", 5),
        ("flow.yaml", 8),
        ("inner.yaml", 3),
    ]
    assert "d -> e -> f -> d" in result.stderr
    assert "     2 |   a: {run: ls, ouputs: [x]}\n       |                ^\n" in result.stderr
    assert "used from middle.yaml:2:11\n  used from flow.yaml:4:7" in result.stderr


@pytest.mark.parametrize(
    ("argument", "error"),
    [
        ("-pszie=2", "did you mean 'size'?"),
        ("-psize=big", "must be a whole number, not 'big'"),
        ("-pmode=fsat", "did you mean 'fast'?"),
        ("-psize", "write -p name=value"),
        ("-pcc=/no/such/folder", "does not exist"),
        ("--params=missing.yaml", "No such file"),
        ("--params=typo.yaml", "typo.yaml:2:1: unknown param 'szie'"),
        ("--params=/dev/null", "a params file must be a map"),
        ("--force=b", "no step matches 'b'"),
        ("--tracers=xtpi", "did you mean 'xpti'?"),
        ("--timestamp=yesterday", "is no time"),
    ],
)
def test_a_bad_argument_is_refused(project, argument, error):
    project.workflow(
        """
        params: {size: 1, mode: {default: fast, choices: [fast, slow]}, cc: {type: path, default: null}}
        steps: {a: {run: ls}}
        """,
        files={"typo.yaml": "mode: slow\nszie: 2\n"},
    )
    assert error in project.flow("run", "flow.yaml", argument, status=2).stderr


def test_a_step_that_forgot_to_declare_something_gets_a_hint(project, tmp_path):
    project.write("bin/mytool", "#!/bin/sh\n", executable=True)
    project.workflow(
        """
        steps:
          file: {run: cat data/table.csv}
          script: {run: ./build.sh}
          tool: {run: mytool}
          variable: {run: echo $MY_SETTING}
        """,
        files={"data/table.csv": "", "build.sh": ""},
    )
    result = project.run(
        status=1, env={"PATH": f"{project.root}/bin:{os.environ['PATH']}", "MY_SETTING": "1"}
    )
    assert "add `inputs: [data/table.csv]`" in result.step("file").error
    assert "add `inputs: [build.sh]`" in result.step("script").error
    assert "add `tools: [mytool]`" in result.step("tool").error
    assert "pass MY_SETTING under `env`" in result.step("variable").error


def aliases():
    levels = [f"x-{n}: &a{n} [{', '.join([f'*a{n - 1}'] * 10)}]" for n in range(1, 10)]
    return "\n".join(["x-0: &a0 [x]", *levels, "steps: {a: {run: ls}}"])


TOO_MUCH = {
    "file": (lambda: "#" * 20_000_001, "limit of 20 MB"),
    "matrix": (
        lambda: f"steps: {{a: {{run: ls, matrix: { {axis: [*range(99)] for axis in 'abcd'} }}}}}",
        "100,000 steps",
    ),
    "range": (
        lambda: "steps: {a: {run: ls, matrix: {a: '${{ range(999) }}', b: '${{ range(999) }}'}}}",
        "100,000 steps",
    ),
    "aliases": (aliases, "1,000,000 nodes"),
    "nesting": (lambda: "steps: " + "[" * 500 + "]" * 500, "nest more than"),
    "itself": (lambda: "steps: {a: {uses: ./flow.yaml}, b: {uses: ./flow.yaml}}", "32 deep"),
    "product": (lambda: "steps: {a: {run: \"${{ 'x' * 10**10 }}\"}}", "limit of 1 MB"),
    "power": (lambda: "steps: {a: {run: '${{ 9 ** (9 ** 9) }}'}}", "limit of 1 MB"),
    "filter": (lambda: "steps: {a: {run: \"${{ 'x' | center(10**10) }}\"}}", "limit of 1 MB"),
    "format": (lambda: "steps: {a: {run: \"${{ '%9999999999d' % 1 }}\"}}", "limit of 1 MB"),
    "width": (lambda: "steps: {a: {run: \"${{ 'x'.ljust(10**10) }}\"}}", "limit of 1 MB"),
}


@pytest.mark.parametrize("kind", TOO_MUCH)
def test_what_is_past_a_limit_is_refused_in_little_memory(project, kind):
    import resource

    make, error = TOO_MUCH[kind]
    project.write("flow.yaml", make())
    limit = lambda: resource.setrlimit(resource.RLIMIT_AS, (500_000_000,) * 2)  # noqa: E731
    assert error in finish(project.start("check", "flow.yaml", preexec_fn=limit), status=2).stderr


def test_the_schema_describes_every_key():
    def undescribed(node, path):
        if isinstance(node, dict):
            for key, schema in node.get("properties", {}).items():
                if not schema.keys() & {"description", "$ref"}:
                    yield f"{path}/{key}"
            for key, child in node.items():
                yield from undescribed(child, f"{path}/{key}")

    schema = json.loads((ROOT / "schemas" / "workflow.schema.json").read_text())
    assert len(schema["definitions"]["step"]["properties"]) > 30
    assert not list(undescribed(schema, ""))
