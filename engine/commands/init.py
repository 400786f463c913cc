"""The files that `flow init` writes: a starter workflow, or those that run one in CI."""

import json
import os
import re
from pathlib import Path

from engine.errors import FlowError

_TEMPLATES = Path(__file__).parent.parent / "templates"
STARTER = "flow.yaml"
GITLAB_MAIN = ".gitlab-ci.yml"
_GITHUB_FILES = ("flow.yml", "flow-nightly.yml", "flow-manual.yml", "flow-pull-request.yml")
# Each file to write, and its template.
_FILES = {
    "github": {f".github/workflows/{name}": f"github/{name}" for name in _GITHUB_FILES},
    "gitlab": {".gitlab/flow.yml": "gitlab/flow.yml", GITLAB_MAIN: "gitlab/gitlab-ci.yml"},
}


def starter_files() -> dict[str, str]:
    return {STARTER: (_TEMPLATES / STARTER).read_text("utf-8")}


def ci_files(platform: str, workflow: str, repository: str | None, ref: str | None) -> dict[str, str]:
    if repository and platform == "github":
        repository = _owner_and_name(repository)
    settings = {"workflow": workflow, "flow-repository": repository, "flow-ref": ref}
    return {name: _filled(template, settings) for name, template in _FILES[platform].items()}


def _owner_and_name(repository: str) -> str:
    found = re.fullmatch(r"(?:https://[^/]+/|git@[^:]+:)?([\w-]+/[\w.-]+?)(?:\.git)?/?", repository)
    if not found:
        raise FlowError(f"'{repository}' is not a GitHub repository", "write OWNER/NAME")
    return found[1]


def _filled(template: str, settings: dict[str, str | None]) -> str:
    """Gives the template, with the values that it passes or has as defaults replaced."""
    text = (_TEMPLATES / template).read_text("utf-8")
    for name, value in settings.items():
        if not value:
            continue
        if "$" in value or not value.isprintable():
            raise FlowError(f"{value!r} cannot go into a CI file, which would read '$' as its own syntax")
        quoted = value if value == STARTER else json.dumps(value, ensure_ascii=False)
        place = rf'^( +{name}: (?:\{{.*?default: )?)(?:""|{re.escape(STARTER)})'
        text = re.sub(place, r"\g<1>" + quoted.replace("\\", r"\\"), text, flags=re.MULTILINE)
    return text


def create(texts: dict[str, str]) -> None:
    """Writes each text under its name, unless any of the files is there already."""
    if taken := [name for name in texts if os.path.lexists(name)]:
        verb = "is" if len(taken) == 1 else "are"
        raise FlowError(f"{', '.join(taken)} {verb} already there, so nothing was written")
    for name, text in texts.items():
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        with open(name, "x", encoding="utf-8") as file:
            file.write(text)
