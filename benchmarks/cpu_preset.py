"""Times the nightly's `cpu` preset with traces: from an empty cache, downloads included, and then again."""

import sys
import tempfile
from pathlib import Path

from timing import FLOW, ROOT, print_table, timed

# Further arguments go to `flow run`.
COMMAND = [*FLOW, "run", ROOT / "workflows/nightly.yaml", "-p", "preset=cpu", *sys.argv[1:]]

with tempfile.TemporaryDirectory() as base:
    folder = Path(base, "project")
    folder.mkdir()
    rows = []
    for cache in ("Empty", "Warm"):
        seconds = timed(COMMAND, folder, FLOW_RESULTS=f"{folder}/{cache}").seconds
        traces = len(list(folder.glob(f"{cache}/traces/*/*.out")))
        rows.append([cache, f"{seconds / 60:.1f} min", traces])
    print_table(["Cache", "Time", "Traces"], rows)
