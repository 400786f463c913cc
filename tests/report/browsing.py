"""Starts the system's Chromium, quietly."""

import shutil
import subprocess

QUIET = [
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
    "--disable-quic",
    "--no-first-run",
]


def launch(playwright):
    for path in filter(None, map(shutil.which, ["chromium", "chromium-browser", "google-chrome"])):
        if subprocess.run([path, "--version"], capture_output=True).returncode == 0:
            return playwright.chromium.launch(executable_path=path, args=QUIET)
    raise RuntimeError("no Chromium on PATH: run scripts/install-chromium")
