"""What reruns, what does not, and the reason that is given."""

import os
import shutil

import pytest

from support import finish, git, wait_until

WORKFLOW = """
    params: {flag: -O2, level: 1}
    steps:
      build:
        inputs: [main.c, "lib/*.h"]
        env: {A: a, LEVEL: "${{ params.level }}", Z: z}
        run: echo ${{ params.flag }} $LEVEL lib/* | cat - main.c > ${{ out }}/app; echo log > ${{ out }}/log
      use:
        run: cp ${{ steps.build.out }}/app ${{ out }}
"""


@pytest.fixture
def built(project):
    project.workflow(
        WORKFLOW, files={"main.c": "one", "lib/a.h": "a", "lib/b.h": "b", ".gitignore": "main.c"}
    )
    project.first = project.run()
    return project


def snapshot(*folders):
    return {path: path.lstat().st_mtime_ns for folder in folders for path in [folder, *folder.rglob("*")]}


def edit_keeping_size_and_time(file):
    before = file.stat()
    file.write_text(file.read_text().upper())
    os.utime(file, ns=(before.st_atime_ns, before.st_mtime_ns))


CHANGES = {
    "content": (lambda root: edit_keeping_size_and_time(root / "main.c"), [], ["main.c changed"]),
    "rename": (
        lambda root: (root / "lib/b.h").rename(root / "lib/c.h"),
        [],
        ["lib/b.h removed", "lib/c.h added"],
    ),
    "delete": (lambda root: (root / "lib/b.h").unlink(), [], ["lib/b.h removed"]),
    "mode": (lambda root: (root / "main.c").chmod(0o755), [], ["main.c changed its executable bit"]),
    "variable": (lambda root: None, ["-plevel=2"], ["variable LEVEL changed"]),
    "param": (lambda root: None, ["-pflag=-O3"], ["command changed"]),
    "force": (lambda root: None, ["--force=build"], ["forced"]),
}


@pytest.mark.parametrize("kind", CHANGES)
def test_a_change_reruns_and_both_plan_and_run_say_why(built, kind):
    change, arguments, why = CHANGES[kind]
    change(built.root)
    before = snapshot(built.home, built.root)

    planned = built.flow("plan", "flow.yaml", "--json", *arguments)

    assert snapshot(built.home, built.root) == before
    assert planned.statuses == {"build": "run", "use": "pending"}
    assert planned.step("build").why == why
    result = built.run(*arguments)
    assert result.step("build").why == why
    # The output is the same after these two, so the dependant is cut off.
    assert result.step("use").why == ([] if kind in ("mode", "force") else ["dependency build changed"])


def test_a_touch_a_revert_and_another_checkout_rebuild_nothing(built, tmp_path):
    (built.root / "main.c").touch()
    assert not built.run().ran
    built.write("main.c", "two")
    built.run()
    built.write("main.c", "one")
    assert not built.run().ran
    assert not built.run(cwd=shutil.copytree(built.root, tmp_path / "elsewhere")).ran
    assert set(built.flow("plan", "flow.yaml", "--json").statuses.values()) == {"cached"}


def test_a_cache_restored_from_an_archive_still_hits(built, tmp_path):
    built.home.rename(tmp_path / "old")
    shutil.copytree(tmp_path / "old", built.home, symlinks=True)
    assert not built.run().ran


def test_a_named_input_that_is_gone_is_an_error(built):
    (built.root / "main.c").unlink()
    assert "the input 'main.c' matches nothing" in built.run(status=2).stderr


def test_force_never_writes_where_another_run_reads(project, tmp_path):
    project.workflow(f"""
        steps:
          build: {{run: "date +%N > ${{{{ out }}}}/f"}}
          read:
            run: |
              cp ${{{{ steps.build.out }}}}/f .; touch {tmp_path}/began
              until [ -e {tmp_path}/go ]; do sleep 0.02; done
              cmp f ${{{{ steps.build.out }}}}/f
    """)
    reader = project.start("run", "flow.yaml", "--json")
    wait_until((tmp_path / "began").exists)
    forced = project.run("build", "--force=build")
    (tmp_path / "go").touch()
    assert finish(reader).step("build").out != forced.step("build").out


DAMAGE = {
    "edited": lambda out: edit_keeping_size_and_time(out / "log"),
    "deleted": lambda out: (out / "log").unlink(),
    "leftover": lambda out: (out / "extra").touch(),
    "mode": lambda out: (out / "log").chmod(0o755),
    "vanished": shutil.rmtree,
    "record": lambda out: (out.parent.parent / "records" / out.name).write_bytes(b"\x93garbage"),
}


@pytest.mark.parametrize("kind", DAMAGE)
def test_a_damaged_entry_is_rebuilt(built, kind):
    DAMAGE[kind](built.first.step("build").out)
    result = built.run()
    assert result.statuses == {"build": "ran", "use": "cached"}
    assert sorted(os.listdir(result.step("build").out)) == ["app", "log"]
    assert result.read("build", "log") == "log\n"


def test_damage_to_what_is_only_remembered_changes_nothing(built):
    built.flow("runs")
    for file in [*built.home.glob("*/memory/*"), *built.results.glob(".index/*")]:
        content = file.read_bytes()
        file.write_bytes(content[:20] + bytes(byte ^ 1 for byte in content[20:]))
    assert not built.run().ran
    assert built.first.json["id"] in built.flow("runs").stdout


def test_an_input_edited_while_its_step_runs_stores_nothing(project, tmp_path):
    project.workflow(
        f"""
        steps:
          a:
            inputs: [in.txt]
            run: touch {tmp_path}/began; until [ -e {tmp_path}/go ]; do sleep 0.02; done
        """,
        files={"in.txt": "one"},
    )
    process = project.start("run", "flow.yaml")
    wait_until((tmp_path / "began").exists)
    project.write("in.txt", "two")
    project.write("in.txt", "one")
    (tmp_path / "go").touch()
    assert "an input changed while it ran" in finish(process).stderr
    assert project.run().ran == {"a"}


def test_a_step_may_not_write_into_its_dependency(project):
    project.workflow("""
        steps:
          a: {run: "echo a > ${{ out }}/f"}
          b: {run: "echo b >> ${{ steps.a.out }}/f"}
    """)
    assert "the output of a was altered" in project.run(status=1).step("b").error
    assert project.run("a").read("a", "f") == "a\n"


@pytest.mark.parametrize(
    "way", ["activate: [exports], run: 'echo dirty > $LIB'", "run: 'echo dirty > ${{ steps.link.out }}/lib'"]
)
def test_a_step_may_not_write_into_what_its_dependency_leads_to(project, way):
    project.workflow(f"""
        steps:
          toolchain: {{run: "echo clean > ${{{{ out }}}}/lib"}}
          exports: {{exports: "export LIB=${{{{ steps.toolchain.out }}}}/lib"}}
          link: {{run: "ln -s ${{{{ steps.toolchain.out }}}}/lib ${{{{ out }}}}"}}
          pip: {{{way}}}
    """)
    assert "the output of toolchain was altered" in project.run("pip", status=1).step("pip").error


def test_a_cached_step_with_dir_runs_in_each_checkout(project):
    for checkout in ("one", "two"):
        project.workflow("steps: {a: {dir: ., cache: true, run: touch made}}", name=f"{checkout}/flow.yaml")
        assert project.run(workflow=f"{checkout}/flow.yaml").ran == {"a"}
    assert not project.run(workflow="two/flow.yaml").ran


def test_an_upgraded_tool_reaches_the_steps_that_activate_it(project):
    project.workflow("""
        params: {sdk: {type: path, default: sdk}}
        steps:
          compiler: {tools: [mycc], exports: export CC=mycc}
          build: {activate: [compiler], run: "$CC > ${{ out }}/f"}
          sdk: {exports: "source ${{ params.sdk }}/vars.sh"}
          link: {activate: [sdk], run: "echo $SDK > ${{ out }}/f"}
          generated:
            tools: [mycc]
            run: echo "export PATH=$(dirname $(command -v mycc)):$PATH" > ${{ out }}/vars.sh
            exports: source ${{ out }}/vars.sh
          indirect: {activate: [generated], run: "mycc > ${{ out }}/f"}
          direct: {tools: [mycc], run: mycc}
    """)
    env = {"PATH": f"{project.root}/bin:{os.environ['PATH']}"}
    for version in ("1", "2"):
        project.write("bin/mycc", f"#!/bin/sh\necho {version}\n", executable=True)
        project.write("sdk/vars.sh", f"export SDK={version}\n")
        result = project.run(env=env)
        assert result.read("build", "f") == result.read("link", "f") == f"{version}\n"
        assert result.read("indirect", "f") == f"{version}\n"
    assert result.step("direct").why == ["tool mycc changed"]
    assert result.step("sdk").why == ["path sdk changed"]
    assert not project.run(env=env).ran


@pytest.mark.parametrize(
    "condition",
    [
        "exists(steps.a.out ~ '/f')",
        "out | length > 20",
        "'entries' in steps.a['out']",
        "jobs > 1 or out[0] == '/'",
    ],
)
def test_an_expression_that_looks_at_a_folder_is_in_the_key_with_what_it_uses(project, condition):
    for flag, arguments, expected in [
        ("'-O1'", [], "-O1"),
        ("params.o", [], "-O2"),
        ("params.o", ["-po=-O3"], "-O3"),
    ]:
        project.workflow(f"""
            params: {{o: -O2}}
            steps:
              a: {{run: "touch ${{{{ out }}}}/f"}}
              b: {{run: "echo ${{{{ {flag} if {condition} else '-O0' }}}} > ${{{{ out }}}}/f"}}
        """)
        assert project.run(*arguments).read("b", "f") == f"{expected}\n"


def test_what_a_step_writes_in_place_reaches_the_steps_after_it(project):
    project.workflow(
        """
        steps:
          lint: {inputs: [gen.h], run: "true"}
          generate: {dir: ., cache: true, needs: [lint], inputs: [spec], run: cp spec gen.h}
          use: {needs: [generate], inputs: [gen.h], run: "cp gen.h ${{ out }}"}
        """,
        files={"gen.h": "1"},
    )
    for spec in "12":
        project.write("spec", spec)
        assert project.run().read("use", "gen.h") == spec


def test_a_probe_runs_every_time_and_its_dependants_only_when_it_changes(project, tmp_path):
    project.workflow(f"""
        steps:
          probe: {{cache: false, run: "echo driver=$(cat {tmp_path}/driver) > $FLOW_VALUES"}}
          build: {{needs: [probe], run: echo build}}
    """)
    for driver, ran in [("1", {"probe", "build"}), ("1", {"probe"}), ("2", {"probe", "build"})]:
        (tmp_path / "driver").write_text(driver)
        assert project.run().ran == ran


def test_an_output_that_points_into_another_entry_needs_that_entry(project):
    project.workflow("""
        params: {note: a}
        steps:
          lib: {run: "echo code > ${{ out }}/lib.so # ${{ params.note }}"}
          app: {run: "ln -s ${{ steps.lib.out }}/lib.so ${{ out }}/lib.so"}
    """)
    old = project.run().step("lib").out
    assert project.run("-pnote=b").ran == {"lib"}
    shutil.rmtree(old)
    result = project.run("-pnote=b")
    assert result.ran == {"app"}
    assert result.read("app", "lib.so") == "code\n"


@pytest.mark.parametrize("offset", [2**19 - 30, 2**24 - 3])
def test_a_path_is_found_across_the_seams_of_a_large_file(project, offset):
    project.workflow(f"""
        params: {{note: a}}
        steps:
          lib: {{run: "true # ${{{{ params.note }}}}"}}
          app:
            run: |
              cd ${{{{ out }}}}; truncate -s {offset} f
              echo ${{{{ steps.lib.out }}}} >> f; truncate -s +1M f
    """)
    shutil.rmtree(project.run().step("lib").out)
    assert project.run("-pnote=b").ran == {"lib", "app"}


def test_an_output_that_holds_the_checkouts_path_hits_only_there(project, tmp_path):
    project.workflow(
        """
        params: {data: {type: path, default: data.txt}}
        steps:
          embeds: {run: "echo ${{ params.data }} > ${{ out }}/f"}
          reads: {run: "cat ${{ params.data }} > ${{ out }}/f"}
        """,
        files={"data.txt": "x"},
    )
    project.run()
    other = shutil.copytree(project.root, tmp_path / "other")
    result = project.run(cwd=other)
    assert result.ran == {"embeds"}
    assert result.read("embeds", "f") == f"{other}/data.txt\n"


def test_a_path_into_a_cache_within_the_checkout_is_not_the_checkouts_path(project, tmp_path):
    file = project.workflow("steps: {a: {run: 'echo ${{ out }} $PWD > ${{ out }}/f; ! git status'}}")
    git(project.root, "init")
    env = {"FLOW_HOME": str(project.root / ".cache")}
    project.run(env=env)
    assert not project.run(workflow=shutil.copy(file, tmp_path), env=env).ran


def test_inputs_follow_links_and_skip_the_results_and_the_cache(project, tmp_path):
    project.workflow("steps: {a: {inputs: [.], run: 'cat linked/f > ${{ out }}/f'}}")
    (tmp_path / "outside").mkdir()
    (project.root / "linked").symlink_to(tmp_path / "outside")
    (project.root / "loop").symlink_to(".")
    env = {"FLOW_HOME": str(project.root / "cache")}
    for content, ran in [("one", {"a"}), (None, set()), ("two", {"a"})]:
        if content:
            (tmp_path / "outside/f").write_text(content)
        assert project.run(env=env).ran == ran


def test_a_secret_is_passed_on_masked_and_out_of_the_key(project):
    project.workflow("""
        steps:
          use: {secrets: [TOKEN], run: 'echo "token: $TOKEN"; echo ${#TOKEN}'}
          fails: {secrets: [TOKEN], allow_failure: true, run: 'echo "$TOKEN" >&2; false'}
          output: {secrets: [TOKEN], allow_failure: true, run: 'echo "$TOKEN" > ${{ out }}/f'}
          name: {secrets: [TOKEN], allow_failure: true, run: 'touch ${{ out }}/"$TOKEN"'}
          cut: {secrets: [TOKEN], allow_failure: true, run: 'printf "%075d%s" 0 ${TOKEN:2:7} > $FLOW_VALUES'}
          value: {secrets: [TOKEN], allow_failure: true, run: 'echo v=$(echo $TOKEN) > $FLOW_VALUES'}
    """)
    result = project.run(env={"TOKEN": "{\nhunter2\nswordfish\n}"})
    assert result.step("use").log.read_text() == "token: {\n***\n***\n}\n21\n"
    assert "the secret TOKEN is in f" in result.step("output").error
    assert "the secret TOKEN is in $FLOW_VALUES" in result.step("value").error
    files = [
        path for folder in (project.home, project.results) for path in folder.rglob("*") if path.is_file()
    ]
    # A failed step's own folder is left as it was.
    kept = [path for path in files if not path.read_bytes().startswith(b"0000")]
    assert not [path for path in kept if b"hunter2" in path.read_bytes()]
    assert "hunte" not in result.output
    assert result.step("name").status == "failed"
    assert project.run("use", env={"TOKEN": "another"}).statuses == {"use": "cached"}
