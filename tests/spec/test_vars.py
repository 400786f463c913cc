"""`vars`, and lists under `with`."""

import json

import pytest


def test_a_var_keeps_its_type_and_is_text_in_a_command(project):
    project.workflow(r"""
        params:
          word: "it's $(false); ${{ '$' }}{{ x }}"
          twice: {type: int, default: "${{ vars.count * 2 }}"}
        vars:
          count: 2
          version: 3.10
          mixed: [010, "${{ matrix.n + 1 }}", "é\\ 'a' \"b\" $${{ c }}", {deep: "${{ vars.version }}"}]
          text: <${{ params.word }}> ${{ 1 < 2 }}
          sum: ${{ vars.count + 1 }}
          file: ${{ out }}/f
          axes:
            n: [1, 2, 3]
            where: matrix.n < vars.count
          variables: {FILE: "${{ vars.file }}"}
        steps:
          my-vars:
            matrix: ${{ vars.axes }}
            env: ${{ vars.variables }}
            run: |
              printf '%s\n' ${{ vars.version }} ${{ vars.mixed[:3] }} ${{ vars.mixed[3].deep }} > "$FILE"
              printf '%s\n' ${{ vars.text }} "${{ vars['sum'] * 2 }}" ${{ params.twice }} >> ${{ vars.file }}
          copy:
            run: cp ${{ steps.my-vars.out ~ '/f' }} ${{ out }}/${{ dict(vars='vars.count').vars }}
    """)
    assert project.run().read("copy", "vars.count").splitlines() == [
        *("3.10", "010", "2", "é\\ 'a' \"b\" ${{ c }}", "3.10"),
        *("<it's $(false); ${{ x }}> true", "6", "4"),
    ]


def test_only_what_a_var_comes_to_mention_is_a_dependency(project):
    project.workflow("""
        vars:
          outs: {a: "${{ steps.a.out }}", b: "${{ steps.b.out }}"}
          chosen: ${{ vars.outs.a if matrix.side == 'a' else vars.outs.b }}
          gpus: ${{ steps.a.values.gpus }}
          no_gpu: ${{ not vars.gpus and vars.gpus < 1 }}
        steps:
          a: {run: "echo gpus=0 > $FLOW_VALUES; echo a > ${{ out }}/f"}
          b: {run: exit 1, allow_failure: true}
          use: {matrix: {side: [a, b]}, run: "cat ${{ vars.chosen }}/f", allow_failure: true}
          gpu: {if: vars.gpus, run: echo gpu}
          cpu: {if: vars.no_gpu, run: echo cpu}
    """)
    assert project.run().statuses == {
        "a": "ran",
        "b": "failed",
        "use[side=a]": "ran",
        "use[side=b]": "blocked",
        "gpu": "skipped",
        "cpu": "ran",
    }


def test_an_edited_var_reruns_the_steps_that_use_it(project):
    for suffix in ("one", "two"):
        project.workflow(f"""
            vars: {{suffix: {suffix}, name: "${{{{ (out ~ vars.suffix)[-3:] }}}}"}}
            steps:
              use: {{run: "echo ${{{{ vars.name }}}} > ${{{{ out }}}}/f"}}
              other: {{run: "true"}}
        """)
        result = project.run()
        assert result.read("use", "f") == f"{suffix}\n"
    assert result.ran == {"use"}


def test_each_file_has_its_own_vars_in_defaults_exports_and_tracers(project):
    project.workflow(
        """
        vars:
          who: outer
          mode: inclusive
          count: ${{ 1 if traced else 2 }}
          file: ${{ capture.prefix }}.${{ vars.who }}.txt
        require:
          - {that: vars.who == 'outer', message: wrong}
        trace: {mode: "${{ vars.mode }}", tracers: [tee]}
        steps:
          tee:
            tracer:
              wrap: sh -c '"$@" > "$0"' ${{ vars.file }}
              files: {"*.txt": raw}
          inner:
            uses: ./inner.yaml
            defaults: {env: {CALLER: "${{ vars.who }}"}}
          bench:
            measure: {run: "echo n=${{ vars.count }}", repeat: 1, parse: {regex: 'n=(?P<value>.)', unit: s}}
        """,
        files={
            "inner.yaml": """
                vars: {who: inner}
                steps:
                  setup: {exports: "export OWN=${{ vars.who }}"}
                  say: {activate: [setup], run: "echo $CALLER $OWN > ${{ out }}/f"}
            """
        },
    )
    result = project.run()
    assert result.read("inner/say", "f") == "outer inner\n"
    assert result.json["measurements"][0]["median"] == 2
    assert [file.read_text() for file in project.results.glob("traces/*/*.outer.txt")] == ["n=1\n"]


DOUBLING = {f"v{n}": f"${{{{ vars.v{n + 1} ~ vars.v{n + 1} }}}}" for n in range(40)} | {"v40": "${{ out }}"}
CHAIN = {f"v{n}": f"${{{{ vars.v{n + 1} }}}}" for n in range(2000)} | {"v2000": 1}


@pytest.mark.parametrize(
    ("named", "step", "expected"),
    [
        ("{size: 1}", "{if: false, run: '${{ 1 if true else vars.sise }}'}", "2:34: unknown var 'sise'"),
        ("{a: '${{ vars.b }}', b: '${{ vars.c }}'}", "{run: x}", "1:31: unknown var 'c'"),
        ("{a: '${{ vars.b }}', b: ['${{ vars.a }}']}", "{run: x}", "vars.a → vars.b → vars.b.0 → vars.a"),
        ("{a: '${{ 1) + (2 }}'}", "{run: x}", "1:11: bad expression"),
        ("{a: {b: 1}}", "{run: '${{ vars.a.c }}'}", "vars.a has no 'c'"),
        ("{a: 1}", "{run: '${{ vars[env.USER] }}'}", "a var must be named"),
        ("{a: 1}", "{run: '${{ a }}'}", "did you mean 'vars.a'?"),
        ("{a: '${{ params.b }}'}", "{run: '${{ vars.a }}'}", "2:23: unknown param 'b'"),
        ("{a: '${{ out }}'}", "{if: vars.a, run: x}", "'out' cannot be used here"),
        ("{a: 'x${{ env.KEY }}'}", "{secrets: [KEY], run: '${{ vars.a }}'}", "the secret KEY is in"),
        (json.dumps(DOUBLING), "{run: x}", "over the limit of 1 MB"),
        (json.dumps(CHAIN), "{run: x}", "too deeply"),
        ("{a: 1}", "{uses: 'flow:perf', with: ['${{ vars.a }}']}", "`with` must be a map"),
    ],
    ids=lambda value: value[:30],
)
def test_a_mistake_is_reported_once_with_its_place(project, named, step, expected):
    project.write("flow.yaml", f"vars: {named}\nsteps: {{a: {step}}}\n")
    said = project.flow("check", "flow.yaml", status=2, env={"KEY": "hidden"}).stderr
    assert expected in said
    assert said.count("flow.yaml:") == 1


def test_a_list_under_with_is_merged_in_order(project):
    project.workflow(
        """
        params:
          more: {type: map, default: {}}
          unset: {type: map, default: null}
        vars:
          common: {a: common, b: "${{ steps.broken.out }}", c: "${{ steps.probe.values.c }}"}
        steps:
          probe: {run: echo c=probed > $FLOW_VALUES}
          broken: {lazy: true, run: exit 1}
          say:
            uses: ./say.yaml
            with:
              - ${{ vars.common }}
              - b: own
                d: own
              - ${{ params.unset }}
              - ${{ params.more }}
        """,
        files={
            "say.yaml": """
                params: {a: x, b: x, c: x, d: x, e: default}
                steps: {it: {run: "echo ${{ params | flags('{}={}') }} > ${{ out }}/f"}}
            """
        },
    )
    assert project.run("-pmore.d=given").read("say/it", "f") == "a=common b=own c=probed d=given e=default\n"
