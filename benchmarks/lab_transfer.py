"""The time and memory that one large entry takes to and from S3, beside a bare transfer of its file.

.venv/bin/python benchmarks/lab_transfer.py [--megabytes N]
"""

import argparse
import os
import shutil
import sys
import tempfile
import time
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))

from lab.services import S3
from support import Project


def moved(project: Project) -> tuple[float, int]:
    """The seconds and the peak resident bytes of a run that builds nothing."""
    began = time.monotonic()
    with project.start("run", "flow.yaml", "--remote", "s3://flow/benchmark") as process:
        shown, warnings = process.stdout.read(), process.stderr.read()
        peak = os.wait4(process.pid, 0)[2].ru_maxrss * 1024
    assert "1 cached" in shown and not warnings, shown + warnings
    return time.monotonic() - began, peak


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("--megabytes", type=int, default=2000)
    megabytes = parser.parse_args().megabytes
    with S3() as s3, tempfile.TemporaryDirectory() as folder:
        project = Project(Path(folder))
        project.env |= s3.variables()
        project.workflow(
            f"steps: {{large: {{run: 'head -c {megabytes}MB /dev/urandom > ${{{{ out }}}}/data'}}}}"
        )
        file = project.run().step("large").out / "data"
        upload = moved(project)
        shutil.rmtree(project.home)
        download = moved(project)

        # Last, since a child's peak memory starts at its parent's.
        store, began = s3.store("bare"), time.monotonic()
        store.put("data", file, max_concurrency=4)
        bare_upload, began = time.monotonic() - began, time.monotonic()
        file.unlink()
        with file.open("wb") as copy:
            for start in range(0, megabytes * 1_000_000, 100_000_000):
                copy.write(store.get_range("data", start=start, length=100_000_000))
        bare_download = time.monotonic() - began

    print(f"| {megabytes:,} MB that do not compress | Peak memory | Time | Bare obstore | Ratio |")
    print("|---|--:|--:|--:|--:|")
    for title, (seconds, peak), bare in (
        ("Upload", upload, bare_upload),
        ("Download", download, bare_download),
    ):
        print(f"| {title} | {peak / 1e6:.0f} MB | {seconds:.1f} s | {bare:.1f} s | {seconds / bare:.1f} |")


if __name__ == "__main__":
    main()
