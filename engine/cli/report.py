"""`flow report`: the dashboard, or one run as Markdown."""

import click

from engine.cli.options import completer, results_option
from engine.files import write_atomically
from engine.report import dashboard, markdown
from engine.results.folder import REPORT, Results


@click.command("report")
@click.argument("run", default="latest", shell_complete=completer("runs"))
@click.option(
    "--markdown", "as_markdown", is_flag=True, help="Print RUN's report as Markdown, and write nothing."
)
@results_option
def command(run: str, as_markdown: bool, results: Results) -> None:
    """Write the dashboard, and print its address.

    The dashboard holds every run, and opens from disk or from any static host. RUN (an id, a label
    or `latest`) is the one that report.md beside it tells of.
    """
    record = results.find(run)
    if as_markdown:
        print(markdown.render(results, record), end="")
        return
    page = dashboard.write(results)
    if record.id not in results.damaged:
        write_atomically(results.report / REPORT, markdown.render(results, record).encode())
    print(page.as_uri() + ("" if run == "latest" else f"#/run?id={record.id}"))
