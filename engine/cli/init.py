"""`flow init`: a starter workflow, or the files that run one in CI."""

import os
import shlex

import click

from engine.commands.init import GITLAB_MAIN, STARTER, ci_files, create, starter_files

_ADDRESS = {"github": "OWNER/NAME", "gitlab": "the git URL"}


@click.group(invoke_without_command=True, subcommand_metavar="[ci github|gitlab]")
@click.pass_context
def command(context: click.Context) -> None:
    """Write a starter workflow, or CI files.

    Alone, it writes flow.yaml into this folder. No file is ever overwritten.
    """
    if context.invoked_subcommand is None:
        _create(starter_files())
        print(f"Next: flow run {STARTER}")


@command.command()
@click.argument("platform", type=click.Choice(list(_ADDRESS), case_sensitive=False))
@click.option("--workflow", default=STARTER, show_default=True, help="The workflow that CI runs.")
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
    texts = ci_files(platform, workflow, repository, ref)
    by_hand = texts.pop(GITLAB_MAIN) if platform == "gitlab" and os.path.lexists(GITLAB_MAIN) else ""
    _create(texts)

    if by_hand:
        print(f"Next: add this to {GITLAB_MAIN}:\n\n{by_hand}")
    if not repository:
        print(f"Next: set the CI variable FLOW_REPOSITORY to {_ADDRESS[platform]} of flow's repository")
    if platform == "gitlab":
        print("Next: add a pipeline schedule, and the CI variable FLOW_TOKEN, a token with the scope api")
    if not workflow.startswith("flow:") and not os.path.exists(workflow):
        print(f"Next: write {shlex.quote(workflow)}, which is not there; `flow init` writes a starter")


def _create(texts: dict[str, str]) -> None:
    create(texts)
    for name in texts:
        print(f"wrote {name}")
