"""What the lab's tests share."""

import shlex
import shutil

ON_SLURM = ("--executor", "slurm")
TRACED = """
    steps:
      noting:
        lazy: true
        tracer:
          wrap: sh -c 'echo traced > "$0.txt"; exec "$@"' ${{ capture.prefix }}
          files: {"*.txt": raw}
      bench: {measure: {run: "true", setup: echo ready, repeat: 2}}
"""


def spy_on(project, **scripts):
    """Puts a script in front of each of Slurm's commands, which it finds as $real. Returns the calls' log."""
    calls, path = project.root.parent / "calls", project.env["PATH"]
    for name, script in scripts.items():
        variables = {"real": shutil.which(name), "calls": str(calls), "path": path}
        header = " ".join(f"{key}={shlex.quote(value)}" for key, value in variables.items())
        project.write(
            f"spies/{name}", f'#!/bin/bash\n{header}\necho "{name} $*" >> "$calls"\n{script}\n', True
        )
    project.env["PATH"] = f"{project.root}/spies:{path}"
    return calls


def is_sound(project):
    """Every entry is intact, and no job has left a lease or a folder."""
    project.flow("cache", "verify")
    return not [*project.home.glob("v1/leases/[!.]*"), *project.home.glob("v1/jobs/*")]
