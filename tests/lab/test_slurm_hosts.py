"""What a job's node has to decide or be told: whether a tracer works, and where Python's libraries are."""

import pytest

pytestmark = [pytest.mark.toolchain, pytest.mark.xdist_group("slurm")]


def test_each_tracer_is_tried_on_the_node_and_not_on_this_host(project, slurm):
    project.workflow("""
        steps:
          there:
            lazy: true
            tracer:
              check: test -n "$SLURM_JOB_ID"
              finish: echo traced > ${{ capture.prefix }}.out
              files: {.out: raw}
          nowhere:
            lazy: true
            tracer: {check: "echo Ask for the key.; false", files: {.out: raw}}
          bench:
            matrix: {n: [1, 2]}
            measure: {run: "true", warmup: 0, repeat: 1}
        trace: {tracers: [there], optional: [nowhere]}
    """)

    run = project.run("--executor", "slurm")

    assert [capture["tracer"] for capture in run.json["captures"]] == ["there"] * 2
    assert run.stderr.count("not traced by nowhere: Ask for the key.") == 1
    assert "; not traced by nowhere (run " in run.stderr


def test_a_job_starts_a_python_that_needs_its_library_path(project, slurm, needy_python):
    project.workflow("""
        steps:
          bench:
            measure: {run: 'test -z "${LD_LIBRARY_PATH+set}"', check: flow --version, warmup: 0, repeat: 1}
    """)

    assert project.run("--executor", "slurm").step("bench").job
