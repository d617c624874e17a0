"""`kueuebench diagnose`"""

from pathlib import Path
from typing import Annotated

import typer

from kueuebench.cli import options, terminal

_MIRRORS = "Mirrors"


def diagnose(
    targets: Annotated[
        list[str],
        typer.Argument(
            metavar="PATH_OR_URL...",
            help="A downloaded run, a Prow job's folder, a `kind export logs` tree, an archive of one, "
            "a build log or pasted text, the address of a Prow job or of a GitHub issue, or - for standard input. "
            "The failures of several jobs are grouped.",
        ),
    ],
    source: Annotated[
        Path | None, typer.Option(metavar="DIR", help="A checkout of Kueue, for the tests' code.")
    ] = None,
    into: Annotated[Path, typer.Option(metavar="DIR", help="Where downloads and archives go.")] = Path("build-logs"),
    storage_url: Annotated[
        str | None,
        typer.Option(
            envvar="KUEUEBENCH_STORAGE_URL",
            help="A URL to use in place of Google Cloud Storage.",
            rich_help_panel=_MIRRORS,
        ),
    ] = None,
    github_api_url: Annotated[
        str | None,
        typer.Option(
            envvar="KUEUEBENCH_GITHUB_API_URL", help="A URL to use in place of GitHub's API.", rich_help_panel=_MIRRORS
        ),
    ] = None,
    source_url: Annotated[
        str | None,
        typer.Option(
            envvar="KUEUEBENCH_SOURCE_URL",
            help="A URL to use in place of GitHub's raw files.",
            rich_help_panel=_MIRRORS,
        ),
    ] = None,
    as_json: options.AsJson = False,
) -> None:
    """Explain a failed run, or failed jobs of Kueue's CI, citing their logs."""
    from kueuebench.diagnose import command, markdown

    chosen = command.Options(source, into, storage_url, github_api_url, source_url, terminal.say)
    diagnosis = command.diagnose(targets, chosen)
    if as_json:
        terminal.print_json(diagnosis.wire())
    else:
        print(markdown.render(diagnosis))
