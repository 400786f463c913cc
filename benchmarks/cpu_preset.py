"""Times the nightly's `cpu` preset with traces, from an empty cache, downloads included."""

import sys
import tempfile
from pathlib import Path

from timing import FLOW, ROOT, print_table, timed

# Further arguments go to `flow run`.
COMMAND = [*FLOW, "run", ROOT / "workflows/nightly.yaml", "-p", "preset=cpu", *sys.argv[1:]]

with tempfile.TemporaryDirectory() as base:
    folder = Path(base, "project")
    folder.mkdir()
    seconds = timed(COMMAND, folder, FLOW_RESULTS=f"{folder}/results").seconds
    traces = len(list(folder.glob("results/traces/*/*.out")))
    print_table(["Time", "Traces"], [[f"{seconds / 60:.1f} min", traces]])
