"""One binary tree of steps, written for each engine. A step pipes its source and its children's outputs
through cksum, and every step is written out."""

import json


def children(step, count):
    return [child for child in (2 * step + 1, 2 * step + 2) if child < count]


def _reads(step, count):
    return [f"src/{step}", *(f"out/{child}" for child in children(step, count))]


def _command(step, count):
    return f"cat {' '.join(_reads(step, count))} | cksum > out/{step}"


def flow(count):
    lines = ["steps:"]
    for step in range(count):
        below = "".join(f" ${{{{ steps.s{child}.out }}}}/sum" for child in children(step, count))
        lines += [f"  s{step}:", f"    inputs: [src/{step}]"]
        lines += [f"    run: cat src/{step}{below} | cksum > ${{{{ out }}}}/sum"]
    return "flow.yaml", lines


def ninja(count):
    lines = ["rule sum", "  command = cat $in | cksum > $out"]
    lines += [f"build out/{step}: sum {' '.join(_reads(step, count))}" for step in range(count)]
    return "build.ninja", lines


def task(count):
    lines = ["version: '3'", "method: checksum", "run: once", "tasks:"]
    for step in range(count):
        lines += [f"  s{step}:", f"    deps: {[f's{child}' for child in children(step, count)]}"]
        lines += [f"    sources: {_reads(step, count)}", f"    generates: [out/{step}]"]
        lines += [f"    cmds: ['{_command(step, count)}']"]
    return "Taskfile.yml", lines


def doit(count):
    lines = []
    for step in range(count):
        spec = {
            "file_dep": _reads(step, count),
            "targets": [f"out/{step}"],
            "actions": [_command(step, count)],
        }
        lines += [f"def task_s{step}():", f"    return {spec}"]
    return "dodo.py", lines


def snakemake(count):
    lines = []
    for step in range(count):
        lines += [f"rule s{step}:", f"    input: {_reads(step, count)}", f"    output: 'out/{step}'"]
        lines += [f"    shell: '{_command(step, count)}'"]
    return "Snakefile", lines


def dvc(count):
    stages = {
        f"s{step}": {"cmd": _command(step, count), "deps": _reads(step, count), "outs": [f"out/{step}"]}
        for step in range(count)
    }
    return "dvc.yaml", [json.dumps({"stages": stages})]


WRITERS = {"flow": flow, "ninja": ninja, "Task": task, "doit": doit, "Snakemake": snakemake, "DVC": dvc}
