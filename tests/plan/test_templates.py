"""`uses`: params, results, defaults and conditions across files."""

import textwrap


def said(result, step):
    return result.step(step).log.read_text().strip()


def template(project, name, text):
    project.write(name, textwrap.dedent(text))


def test_a_template_takes_params_and_steps_and_reads_its_own_folder(project):
    project.write("lib/flags.txt", "-O2")
    template(
        project,
        "lib/build.yaml",
        """
        params: {source: {type: step}, name: {type: string}, extra: {type: step, default: null}}
        steps:
          compile:
            inputs: [flags.txt]
            activate: [extra]
            run: echo ${{ params.name }} $(cat flags.txt ${{ steps.source.out }}/x) > ${{ out }}/x
          note: {run: echo note}
        result: compile
        """,
    )
    project.workflow("""
        steps:
          my-source: {run: "echo code > ${{ out }}/x"}
          build: {uses: ./lib/build.yaml, with: {source: my-source, name: app}}
          use: {run: "cat ${{ steps.build.out }}/x"}
    """)
    result = project.run()
    assert result.ran == {"my-source", "build/compile", "build/note", "use"}
    assert said(result, "use") == "app -O2code"


def test_one_step_from_two_templates_runs_once(project, tmp_path):
    template(project, "tool.yaml", f"steps: {{build: {{run: 'sleep 0.2; echo x >> {tmp_path}/count'}}}}")
    project.workflow("steps: {a: {uses: ./tool.yaml}, b: {uses: ./tool.yaml}}")
    result = project.run("-j2")
    assert sorted(result.statuses.values()) == ["cached", "ran"]
    assert (tmp_path / "count").read_text() == "x\n"


def test_keys_on_a_uses_reach_every_step_within(project):
    template(
        project,
        "pair.yaml",
        """
        params: {n: 0}
        steps:
          one: {run: "echo one ${{ params.n }}"}
          two: {run: "echo two ${{ params.n }}"}
        """,
    )
    project.workflow("""
        steps:
          bad: {allow_failure: true, run: "false"}
          many: {uses: ./pair.yaml, matrix: {n: [1, 2]}, tags: [t], with: {n: "${{ matrix.n }}"}}
          off: {uses: ./pair.yaml, if: false}
          idle: {uses: ./pair.yaml, lazy: true}
          held: {uses: ./pair.yaml, needs: [bad]}
    """)
    many = {f"many[n={n}]/{name}" for n in (1, 2) for name in ("one", "two")}
    assert project.run("--tag=t").ran == many
    statuses = project.run().statuses
    for outer, status in {"off": "skipped", "idle": "skipped", "held": "blocked"}.items():
        assert statuses[f"{outer}/one"] == statuses[f"{outer}/two"] == status


def test_defaults_merge_and_append_and_the_innermost_wins(project):
    template(
        project,
        "inner.yaml",
        """
        defaults: {env: {B: template, C: template}}
        steps:
          own: {exports: export TRAIL=$TRAIL.own}
          say: {activate: [own], env: {C: step}, run: echo $A $B $C $D $TRAIL}
        """,
    )
    project.workflow("""
        env: {D: top}
        defaults: {activate: [base], env: {A: top, B: top}}
        steps:
          base: {exports: export TRAIL=base}
          inner: {uses: ./inner.yaml, defaults: {env: {A: uses, B: uses}}}
    """)
    assert said(project.run(), "inner/say") == "uses template step top base.own"


def test_with_may_wait_for_a_step(project):
    template(project, "t.yaml", "{params: {n: {type: int}}, steps: {say: {run: 'echo ${{ params.n * 2 }}'}}}")
    project.workflow("""
        steps:
          probe: {run: echo n=21 > $FLOW_VALUES}
          t: {uses: ./t.yaml, with: {n: "${{ steps.probe.values.n }}"}}
    """)
    assert said(project.run(), "t/say") == "42"


def test_an_unset_param_stays_unset_through_with(project):
    template(project, "t.yaml", "{params: {cc: gcc}, steps: {say: {run: 'echo ${{ params.cc }}'}}}")
    project.workflow("""
        params: {cc: {default: null}}
        steps:
          t: {uses: ./t.yaml, with: {cc: "${{ params.cc }}"}}
    """)
    assert said(project.run(), "t/say") == "gcc"


def test_a_requirement_stops_only_a_run_that_has_its_steps(project):
    template(
        project,
        "gpu.yaml",
        """
        require: [{that: "${{ host.cpus > 100000 }}", message: This needs a bigger machine}]
        steps: {big: {run: echo big}}
        """,
    )
    project.workflow("steps: {small: {run: echo small}, gpu: {uses: ./gpu.yaml}}")
    assert "gpu.yaml:2:18: This needs a bigger machine" in project.run(status=2).stderr
    assert not project.results.exists()
    assert project.run("small").ran == {"small"}
    assert "warning: gpu.yaml:2" in project.flow("check", "flow.yaml").stderr
