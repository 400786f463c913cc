"""flow on a Python that starts only with LD_LIBRARY_PATH."""


def test_steps_get_a_flow_that_starts_and_not_the_variable(project, needy_python):
    project.workflow(
        """
        steps:
          inner: {run: "echo ${{ env.LD_LIBRARY_PATH }} ${LD_LIBRARY_PATH-unset} > ${{ out }}/seen"}
        """,
        name="inner.yaml",
    )
    project.workflow("""
        steps:
          plain: {run: 'flow --version; test -z "${LD_LIBRARY_PATH+set}"'}
          bench:
            measure: {run: 'test -z "${LD_LIBRARY_PATH+set}"', check: flow --version, warmup: 0, repeat: 1}
          nested:
            cache: false
            inputs: [inner.yaml]
            env: {LD_LIBRARY_PATH: /own/lib}
            run: cat "$(flow run inner.yaml --json | grep -o '"/[^"]*/entries/[^"]*' | tr -d '"')/seen"
    """)

    run = project.run()

    assert run.step("nested").log.read_text().endswith("/own/lib unset\n")
    longer = {"LD_LIBRARY_PATH": project.env["LD_LIBRARY_PATH"] + ":/more"}
    assert project.run("plain", env=longer).statuses == {"plain": "cached"}
