"""A tool, a `path` param or a probe reaches every step that can come to use it, and no other."""

import json
import os
import shutil

import pytest

SAY = "#!/bin/sh\necho {}\n"
OUT = "> ${{ out }}/f"

# Each route ends in a step `last`, which runs sdk/bin/say without declaring it.
ROUTES = {
    "exports, then a script": {
        "a": {"tools": ["say"], "exports": "export SAY=$(command -v say)"},
        "b": {"activate": ["a"], "run": f"echo $SAY {OUT}"},
        "last": {"run": f"sh ${{{{ steps.b.out }}}}/f {OUT}"},
    },
    "values, twice, then exports": {
        "a": {"run": "echo p=${{ params.sdk }} > $FLOW_VALUES"},
        "b": {"run": "echo p=${{ steps.a.values.p }}/bin > $FLOW_VALUES"},
        "c": {"run": "true", "exports": "export PATH=${{ steps.b.values.p }}:$PATH"},
        "last": {"activate": ["c"], "run": f"say {OUT}"},
    },
    "a link that is copied": {
        "a": {"run": "ln -s ${{ params.sdk }} ${{ out }}/sdk"},
        "b": {"run": "cp -a ${{ steps.a.out }}/sdk ${{ out }}"},
        "last": {"run": f"${{{{ steps.b.out }}}}/sdk/bin/say {OUT}"},
    },
    "a link to a link, resolved later": {
        "a": {"run": "ln -s ${{ params.say }} ${{ out }}/f"},
        "b": {"run": "ln -s ${{ steps.a.out }}/f ${{ out }}/f"},
        "c": {"run": f"readlink -f ${{{{ steps.b.out }}}}/f {OUT}"},
        "last": {"run": f"sh ${{{{ steps.c.out }}}}/f {OUT}"},
    },
    "a relative link": {
        "a": {"run": "ln -sr ${{ params.say }} ${{ out }}/f"},
        "last": {"run": f"${{{{ steps.a.out }}}}/f {OUT}"},
    },
    "the folder above": {
        "a": {"run": f"dirname $(dirname ${{{{ params.say }}}}) {OUT}"},
        "last": {"run": f"$(cat ${{{{ steps.a.out }}}}/f)/bin/say {OUT}"},
    },
    "a matrix and a filter": {
        "last": {"matrix": {"d": ["${{ params.say | dirname }}"]}, "run": f"${{{{ matrix.d }}}}/say {OUT}"},
    },
    "another step's axis": {
        "a": {"matrix": {"d": ["${{ params.say | dirname }}"]}, "run": "true"},
        "last": {"run": f"${{{{ steps.a.matrix.d }}}}/say {OUT}"},
    },
    "a var within a var": {"last": {"run": f"${{{{ vars.say }}}} {OUT}"}},
    "a var that picks from a map": {"last": {"run": f"${{{{ vars.folders['b' ~ 'in'] }}}}/say {OUT}"}},
    "a var as a matrix": {"last": {"matrix": "${{ vars.axes }}", "run": f"${{{{ matrix.d }}}}/say {OUT}"}},
    "a var as the variables": {"last": {"env": "${{ vars.folders }}", "run": f"$bin/say {OUT}"}},
    "a map param with another key set": {"last": {"run": f"${{{{ params.map.say }}}} {OUT}"}},
    "a tool that exports leave unnamed": {
        "a": {"tools": ["say"], "exports": "export UNRELATED=1"},
        "last": {"activate": ["a"], "run": f"SDK/bin/say {OUT}"},
    },
    "a tool behind a sourced script": {
        "a": {"tools": ["say"], "run": "true", "exports": "source SDK/../vars.sh"},
        "last": {"activate": ["a"], "run": f"$SAY {OUT}"},
    },
    "a probe, through two exports": {
        "probe": {"cache": False, "run": "echo v=$(SDK/bin/say) > $FLOW_VALUES"},
        "a": {"needs": ["probe"], "exports": "source SDK/../vars.sh"},
        "b": {"needs": ["a"], "exports": "source SDK/../vars.sh"},
        "last": {"activate": ["b"], "run": f"$SAY {OUT}"},
    },
    "a probe, then a script": {
        "probe": {"cache": False, "run": "echo v=$(SDK/bin/say) > $FLOW_VALUES"},
        "a": {"needs": ["probe"], "run": "true", "exports": "source SDK/../vars.sh"},
        "b": {"activate": ["a"], "run": f"echo $SAY {OUT}"},
        "last": {"run": f"sh ${{{{ steps.b.out }}}}/f {OUT}"},
    },
    "what a step left in its dir": {
        "a": {"dir": ".", "cache": True, "tools": ["say"], "run": "say > made"},
        "last": {"needs": ["a"], "dir": ".", "cache": True, "run": f"cat made {OUT}"},
    },
    "a link into a dir, with nothing declared": {
        "a": {"dir": ".", "run": "cp sdk/bin/say built; ln -s $PWD/built ${{ out }}/f"},
        "last": {"run": f"${{{{ steps.a.out }}}}/f {OUT}"},
    },
    "a path into a dir, twice": {
        "a": {"dir": ".", "tools": ["say"], "run": f"cp sdk/bin/say copied; echo $PWD/copied {OUT}"},
        "b": {"run": "cp ${{ steps.a.out }}/f ${{ out }}"},
        "last": {"run": f"sh ${{{{ steps.b.out }}}}/f {OUT}"},
    },
    "a link within a path, resolved": {
        "a": {"run": f"realpath ${{{{ params.view }}}}/say {OUT}"},
        "last": {"run": f"sh ${{{{ steps.a.out }}}}/f {OUT}"},
    },
    "a path with a space, quoted": {
        "a": {"run": f"printf %q ${{{{ params.spaced }}}} {OUT}"},
        "last": {"run": f"sh ${{{{ steps.a.out }}}}/f {OUT}"},
    },
    "dir, with cache left unset": {
        "last": {"dir": ".", "cache": "${{ params.unset }}", "run": f"sdk/bin/say {OUT}"},
    },
}


def write_workflow(project, steps):
    params = {
        "sdk": {"type": "path", "default": "sdk"},
        "say": {"type": "path", "default": "sdk/bin/say"},
        "map": {"default": {"say": "${{ params.say }}"}},
        "unset": {"type": "bool", "default": None},
        "view": {"type": "path", "default": "view"},
        "spaced": {"type": "path", "default": "my view/say"},
    }
    for view in ("view", "my view"):
        (project.root / view).mkdir()
        (project.root / view / "say").symlink_to("../sdk/bin/say")
    named = {
        "folders": {"bin": "${{ params.sdk }}/bin"},
        "say": "${{ vars.folders.bin }}/say",
        "axes": {"d": ["${{ vars.folders.bin }}"]},
    }
    text = json.dumps({"params": params, "vars": named, "steps": steps})
    project.write("flow.yaml", text.replace("SDK", f"{project.root}/sdk"))
    project.write("vars.sh", f"export SAY={project.root}/sdk/bin/say\n")
    project.env["PATH"] = f"{project.root}/sdk/bin:{project.env['PATH']}"


def test_an_edit_travels_every_route(project):
    steps = {}
    for number, route in enumerate(ROUTES.values()):
        for name, step in route.items():
            text = json.dumps({"env": {"ROUTE": number}} | step if "run" in step else step)
            for other in route:
                text = text.replace(f'"{other}"', f'"{other}{number}"')
                text = text.replace(f"steps.{other}.", f"steps.{other}{number}.")
            steps[f"{name}{number}"] = json.loads(text)
    write_workflow(project, steps)
    for word in ("one", "two"):
        project.write("sdk/bin/say", SAY.format(word), executable=True)
        result = project.run("-pmap.other=1")
        lasts = [step for step in result.statuses if step.startswith("last")]
        said = dict(zip(ROUTES, (result.read(step, "f").strip() for step in lasts), strict=True))
        assert said == dict.fromkeys(ROUTES, word)


def test_what_an_output_does_not_lead_to_is_cut_off(project):
    steps = {"probe": {"cache": False, "run": "echo v=$(SDK/bin/say) > $FLOW_VALUES"}}
    for name, keys in {
        "tool": {"tools": ["say"]},
        "path": {"env": {"S": "${{ params.sdk }}"}},
        "probed": {"needs": ["probe"]},
        "built": {"tools": ["say"], "env": {"S": "${{ params.sdk }}"}, "exports": "export P=${{ out }}/bin"},
    }.items():
        steps[name] = keys | {"run": f"echo '#!/bin/sh\n{name} >/dev/null' {OUT}"}
        steps[f"after-{name}"] = {"activate": [name], "run": f"cat ${{{{ steps.{name}.out }}}}/f"}
    steps["each"] = {"matrix": {"p": ["${{ params.say }}", "/dev/null"]}, "run": "cat ${{ matrix.p }}"}
    write_workflow(project, steps)
    for word in ("one", "two"):
        project.write("sdk/bin/say", SAY.format(word), executable=True)
        result = project.run()
    cached = {step for step, status in result.statuses.items() if status == "cached"}
    assert cached == {"after-tool", "after-path", "after-probed", "after-built", "each[p=/dev/null]"}


def test_a_system_tool_is_handed_on_by_its_name(project):
    project.workflow("""
        steps:
          named: {tools: [sort], run: "echo sort --version > ${{ out }}/f"}
          unnamed: {tools: [sort], run: "echo assorted > ${{ out }}/f"}
          a: {run: "sh ${{ steps.named.out }}/f"}
          b: {run: "cat ${{ steps.unnamed.out }}/f"}
    """)
    project.run()
    project.write("bin/sort", SAY.format("other"), executable=True)
    assert project.run(env={"PATH": f"{project.root}/bin:{os.environ['PATH']}"}).ran == {
        "named",
        "unnamed",
        "a",
    }


def test_the_same_program_in_another_place_is_another_tool(project):
    project.workflow("""
        params: {linked: {type: path, default: current/bin/wrapper}}
        steps:
          wrapper: {tools: [wrapper], run: "wrapper > ${{ out }}/f"}
          multi-call: {tools: [say], run: "say > ${{ out }}/f"}
          path: {run: "${{ params.linked }} > ${{ out }}/f"}
    """)
    project.write("bin/multi", '#!/bin/sh\nreadlink "$0"\n', executable=True)
    for word in ("one", "two"):
        project.write(f"{word}/bin/wrapper", '#!/bin/sh\ncat "${0%/*}/../word"\n', executable=True)
        project.write(f"{word}/word", f"{word}\n")
        for link, target in [(f"bin/{word}", "multi"), ("bin/say", word), ("current", word)]:
            (project.root / link).unlink(missing_ok=True)
            (project.root / link).symlink_to(target)
        result = project.run(
            env={"PATH": f"{project.root}/{word}/bin:{project.root}/bin:{os.environ['PATH']}"}
        )
        assert [result.read(step, "f") for step in result.statuses] == [f"{word}\n"] * 3


def test_a_tool_beside_the_workflow_is_the_same_in_another_checkout(project, tmp_path):
    project.workflow("steps: {a: {tools: [./bin/say], run: 'say > ${{ out }}/f'}}")
    project.write("bin/say", SAY.format("one"), executable=True)
    project.run()
    assert not project.run(cwd=shutil.copytree(project.root, tmp_path / "other")).ran


def test_an_inherited_path_edited_while_a_step_runs_stores_nothing(project):
    project.workflow(
        """
        params: {data: {type: path, default: data}}
        steps:
          env: {exports: "export DATA=${{ params.data }}"}
          use: {activate: [env], run: "echo edited > $DATA"}
        """,
        files={"data": "first"},
    )
    assert "use: an input changed while it ran" in project.run().stderr
    project.write("data", "first")
    assert project.run().ran == {"use"}


def test_a_path_param_sees_the_users_files_among_the_results_and_the_kernels_files(project):
    project.workflow("""
        params:
          all: {type: path, default: .}
          random: {type: path, default: /proc/sys/kernel/random/uuid}
        steps:
          user: {run: "cat ${{ params.all }}/results/expected > ${{ out }}/f", publish: copy}
          kernel: {run: "cat ${{ params.random }} > ${{ out }}/f"}
    """)
    for content, ran in [("one", {"user", "kernel"}), (None, {"kernel"}), ("two", {"user", "kernel"})]:
        if content:
            project.write("results/expected", content)
        assert project.run().ran == ran


BUILD = """
echo 'int v() { return 1; }' > l.c; echo 'int v(); int main() { return v() - 1; }' > m.c
echo 'void *dlopen(char *, int); int main() { return !dlopen(NAME, 1); }' > d.c
cc -shared -fPIC l.c -o libl.so; cp libl.so $W; cd $W; cp $OLDPWD/*.c .
"""
APP = "cc m.c -o ${{ out }}/app"
IN_WORK, IN_SCRATCH = "${{ work }}/libl.so", "'libl.so' in the scratch folder"
NEEDS = {
    "link": ("ln -s $W/libl.so ${{ out }}/app", f"is a link to {IN_WORK}"),
    "relative-link": ("ln -sr $W/libl.so ${{ out }}/app", f"is a link to {IN_WORK}"),
    "link-to-scratch": ("ln -s $OLDPWD/libl.so ${{ out }}/app", f"is a link to {IN_SCRATCH}"),
    "runpath": (f"{APP} -L. -ll -Wl,-rpath,$W", f"loads {IN_WORK}"),
    "runpath-to-scratch": (f"{APP} -L. -ll -Wl,-rpath,$OLDPWD", f"loads {IN_SCRATCH}"),
    "rpath-first": (
        f"{APP} -L. -ll -Wl,--disable-new-dtags,-rpath,$W:'$ORIGIN'; cp libl.so ${{{{ out }}}}",
        f"loads {IN_WORK}",
    ),
    "absolute": (f"{APP} $W/libl.so", f"loads {IN_WORK}"),
    "dlopen": ("""cc d.c -DNAME='"libl.so"' -Wl,-rpath,$W -ldl -o ${{ out }}/app""", f"loads {IN_WORK}"),
    "dlopen-path": ('cc d.c -DNAME=\\"$W/libl.so\\" -ldl -o ${{ out }}/app', f"loads {IN_WORK}"),
    "interpreter": (
        'echo "#!$W/python" > ${{ out }}/app; chmod +x ${{ out }}/app',
        "is run by ${{ work }}/python",
    ),
}
MENTIONS = {
    "debug": "cc -g m.c l.c -o ${{ out }}/app; echo built $W/libl.so in $OLDPWD > ${{ out }}/log",
    "comment": 'printf "#!/bin/sh\\n# made by $W/libl.so\\n" > ${{ out }}/app; chmod +x ${{ out }}/app',
    "unused-rpath": "cc m.c l.c -Wl,-rpath,$W -o ${{ out }}/app",
    "origin-first": f"{APP} -L. -ll -Wl,-rpath,'$ORIGIN':$W; cp libl.so ${{{{ out }}}}",
    "scratch-is-gone": f"{APP} -L. -ll -Wl,-rpath,$OLDPWD:'$ORIGIN'; cp libl.so ${{{{ out }}}}",
}


def building(script):
    return {"env": {"W": "${{ work }}"}, "run": BUILD + script}


@pytest.mark.skipif(not shutil.which("cc"), reason="no C compiler")
def test_an_output_may_mention_work_and_scratch_but_not_need_them(project):
    steps = {name: building(script) for name, (script, _) in NEEDS.items()}
    steps |= {name: building(script) for name, script in MENTIONS.items()}
    steps["exported"] = building(f"{APP} -L. -ll -Wl,-rpath,$W; cp libl.so ${{{{ out }}}}")
    steps["exported"]["exports"] = "export LD_LIBRARY_PATH=${{ out }}"
    steps["use"] = {
        "activate": ["exported"],
        "run": "\n".join(f"${{{{ steps['{n}'].out }}}}/app" for n in MENTIONS),
    }
    project.write("flow.yaml", json.dumps({"steps": steps}))

    result = project.run(status=1)

    assert result.ran == {*MENTIONS, "exported", "use"}
    [warning] = result.json["warnings"]
    assert warning.startswith("exported: app names ${{ work }}/libl.so")
    for name, (_, problem) in NEEDS.items():
        assert result.step(name).error.startswith(f"the output 'app' {problem}\n  hint: "), name


def test_a_script_or_a_value_that_names_a_program_in_work_is_never_stale(project):
    project.workflow("""
        params: {word: one}
        steps:
          script:
            run: |
              echo echo ${{ params.word }} > ${{ work }}/app
              printf '#!/bin/sh\\nexec %s\\n' ${{ work }}/app > ${{ out }}/app
              chmod +x ${{ work }}/app ${{ out }}/app
          value:
            run: |
              echo echo ${{ params.word }} > ${{ work }}/app; chmod +x ${{ work }}/app
              echo app=${{ work }}/app > $FLOW_VALUES
          exports:
            run: echo echo ${{ params.word }} > ${{ work }}/app; chmod +x ${{ work }}/app
            exports: export PATH=${{ work }}:$PATH
          relay: {activate: [exports], run: "command -v app > ${{ out }}/f"}
          use: {run: "{ ${{ steps.script.out }}/app; ${{ steps.value.values.app }}; } > ${{ out }}/f"}
          last: {run: "sh ${{ steps.relay.out }}/f > ${{ out }}/f # ${{ run.id }}"}
          cached: {run: "sh ${{ steps.relay.out }}/f > ${{ out }}/f"}
    """)
    for word in ("one", "two", "one"):
        result = project.run(f"-pword={word}")
        assert [said for step in ("use", "last", "cached") for said in result.read(step, "f").split()] == [
            word
        ] * 4
        assert "script: app names ${{ work }}/app" in result.stderr
    assert result.ran == {"script", "value", "exports", "last"}


def test_a_glob_in_outputs_takes_no_link_to_nowhere(project):
    project.workflow("""steps: {a: {run: "ln -s nowhere ${{ out }}/a.so", outputs: ["*.so"]}}""")
    assert project.run(status=1).step("a").error == "the output 'a.so' is a link to nowhere"
