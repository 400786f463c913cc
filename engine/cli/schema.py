"""`flow schema`."""

import click

from engine.bundled import SCHEMAS


@click.command("schema")
@click.argument("name", type=click.Choice(["workflow", "run", "measurements"]), default="workflow")
@click.option("--json", is_flag=True, hidden=True, expose_value=False)
def command(name: str) -> None:
    """Print the JSON Schema of a workflow, or of a run's files.

    For an editor to complete and explain a workflow, save it as flow.schema.json and start the file with:

    \b
      # yaml-language-server: $schema=flow.schema.json
    """
    click.echo((SCHEMAS / f"{name}.schema.json").read_bytes(), nl=False)
