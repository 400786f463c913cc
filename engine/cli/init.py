"""`flow init`: a starter workflow, or the files that run one in CI."""

import json
import os
import re
import shlex
from pathlib import Path

import click

from engine.errors import FlowError

_TEMPLATES = Path(__file__).parent.parent / "templates"
_STARTER = "flow.yaml"
_GITLAB_MAIN = ".gitlab-ci.yml"
_GITHUB_FILES = ("flow.yml", "flow-nightly.yml", "flow-manual.yml", "flow-pull-request.yml")
# Each file to write, and its template.
_FILES = {
    "github": {f".github/workflows/{name}": f"github/{name}" for name in _GITHUB_FILES},
    "gitlab": {".gitlab/flow.yml": "gitlab/flow.yml", _GITLAB_MAIN: "gitlab/gitlab-ci.yml"},
}
_ADDRESS = {"github": "OWNER/NAME", "gitlab": "the git URL"}


@click.group(invoke_without_command=True, subcommand_metavar="[ci github|gitlab]")
@click.pass_context
def command(context: click.Context) -> None:
    """Write a starter workflow, or CI files.

    Alone, it writes flow.yaml into this folder. No file is ever overwritten.
    """
    if context.invoked_subcommand is None:
        _create({_STARTER: (_TEMPLATES / _STARTER).read_text("utf-8")})
        print(f"Next: flow run {_STARTER}")


@command.command()
@click.argument("platform", type=click.Choice(list(_FILES), case_sensitive=False))
@click.option("--workflow", default=_STARTER, show_default=True, help="The workflow that CI runs.")
@click.option(
    "--repository",
    metavar="ADDRESS",
    help="Where CI gets flow: OWNER/NAME on GitHub, a git URL on GitLab.  [default: CI's FLOW_REPOSITORY]",
)
@click.option(
    "--ref", metavar="REVISION", help="The revision of flow that CI uses.  [default: CI's FLOW_REF]"
)
def ci(platform: str, workflow: str, repository: str | None, ref: str | None) -> None:
    """Write a nightly, a manual run and a pull request's A/B.

    Run it at the top of your repository.
    """
    if repository and platform == "github":
        repository = _owner_and_name(repository)
    settings = {"workflow": workflow, "flow-repository": repository, "flow-ref": ref}
    texts = {name: _filled(template, settings) for name, template in _FILES[platform].items()}
    by_hand = texts.pop(_GITLAB_MAIN) if platform == "gitlab" and os.path.lexists(_GITLAB_MAIN) else ""
    _create(texts)

    if by_hand:
        print(f"Next: add this to {_GITLAB_MAIN}:\n\n{by_hand}")
    if not repository:
        print(f"Next: set the CI variable FLOW_REPOSITORY to {_ADDRESS[platform]} of flow's repository")
    if platform == "gitlab":
        print("Next: add a pipeline schedule, and the CI variable FLOW_TOKEN, a token with the scope api")
    if not workflow.startswith("flow:") and not os.path.exists(workflow):
        print(f"Next: write {shlex.quote(workflow)}, which is not there; `flow init` writes a starter")


def _owner_and_name(repository: str) -> str:
    found = re.fullmatch(r"(?:https://[^/]+/|git@[^:]+:)?([\w-]+/[\w.-]+?)(?:\.git)?/?", repository)
    if not found:
        raise FlowError(f"'{repository}' is not a GitHub repository", "write OWNER/NAME")
    return found[1]


def _filled(template: str, settings: dict[str, str | None]) -> str:
    """The template, with the values that it passes or has as defaults replaced."""
    text = (_TEMPLATES / template).read_text("utf-8")
    for name, value in settings.items():
        if not value:
            continue
        if "$" in value or not value.isprintable():
            raise FlowError(f"{value!r} cannot go into a CI file, which would read '$' as its own syntax")
        quoted = value if value == _STARTER else json.dumps(value, ensure_ascii=False)
        place = rf'^( +{name}: (?:\{{.*?default: )?)(?:""|{re.escape(_STARTER)})'
        text = re.sub(place, r"\g<1>" + quoted.replace("\\", r"\\"), text, flags=re.MULTILINE)
    return text


def _create(texts: dict[str, str]) -> None:
    if taken := [name for name in texts if os.path.lexists(name)]:
        verb = "is" if len(taken) == 1 else "are"
        raise FlowError(f"{', '.join(taken)} {verb} already there, so nothing was written")
    for name, text in texts.items():
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        with open(name, "x", encoding="utf-8") as file:
            file.write(text)
        print(f"wrote {name}")
