"""Options that several commands share, and the exit codes."""

from pathlib import Path
from typing import Annotated

import typer

PASSED, FAILED, BAD_INPUT, INCONCLUSIVE = 0, 1, 2, 3

_CLUSTER, _RUN = "Cluster", "What to run"
Kubeconfig = Annotated[
    Path | None,
    typer.Option(help="The kubeconfig; by default $KUBECONFIG or ~/.kube/config.", rich_help_panel=_CLUSTER),
]
Context = Annotated[str | None, typer.Option(help="The kubeconfig's context.", rich_help_panel=_CLUSTER)]
Namespace = Annotated[
    str | None,
    typer.Option("--namespace", "-n", help="The namespace; by default the context's.", rich_help_panel=_CLUSTER),
]
Url = Annotated[
    str | None,
    typer.Option(
        help="The operator's server; by default it is reached through the apiserver's service proxy.",
        rich_help_panel=_CLUSTER,
    ),
]
AsJson = Annotated[bool, typer.Option("--json", help="Print JSON.")]

_SANDBOX = "The sandbox's cluster"
Setup = Annotated[
    list[Path] | None,
    typer.Option(
        metavar="PATH",
        help="A file or folder with your queues, Kueue Configuration or nodes; may be repeated, and later objects "
        "replace earlier ones.",
        rich_help_panel=_SANDBOX,
    ),
]
KueueVersion = Annotated[
    str | None, typer.Option(help="A release of Kueue to build and run, such as v0.19.2.", rich_help_panel=_SANDBOX)
]
KueueBinary = Annotated[Path | None, typer.Option(help="Another build of Kueue to run.", rich_help_panel=_SANDBOX)]
KueueManifests = Annotated[
    Path | None,
    typer.Option(
        help="With --kueue-binary: its manifests.yaml, or the output of helm template.", rich_help_panel=_SANDBOX
    ),
]
CheckDelay = Annotated[
    str | None,
    typer.Option(
        metavar="DURATION",
        help="How long the sandbox takes to answer the set-up's admission checks; 0s in a new sandbox.",
        rich_help_panel=_SANDBOX,
    ),
]

File = Annotated[
    Path | None,
    typer.Option("--file", "-f", help="A file of BenchmarkRuns, or - for standard input.", rich_help_panel=_RUN),
]
Name = Annotated[
    str | None, typer.Option(help="The run's name; by default the file's, or a generated one.", rich_help_panel=_RUN)
]
Queue = Annotated[str | None, typer.Option(help="The LocalQueue to send the Jobs to.", rich_help_panel=_RUN)]
Profile = Annotated[str | None, typer.Option(help="local-safe or cluster-scale.", rich_help_panel=_RUN)]
Scenario = Annotated[
    list[str] | None,
    typer.Option(
        metavar="TYPE", help="control, backlog, preemption, affinity or gang; may be repeated.", rich_help_panel=_RUN
    ),
]
Counts = Annotated[str | None, typer.Option(help="Jobs per step, such as 2,4,8.", rich_help_panel=_RUN)]
Repeats = Annotated[int | None, typer.Option(help="How many times each step is run.", rich_help_panel=_RUN)]
