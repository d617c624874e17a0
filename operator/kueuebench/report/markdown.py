"""A run's summary in Markdown. It needs only the record, so the operator can write it too."""

from collections.abc import Iterable, Sequence

from kueuebench.api.record import RunRecord
from kueuebench.report import content, tables
from kueuebench.report.text import markdown as escape
from kueuebench.report.text import markdown_cell


def bullets(lines: Iterable[str]) -> str:
    return "\n".join(f"- {escape(line)}" for line in lines)


def table(source: tables.Table) -> str:
    rule = ["---" if position < source.text_columns else "---:" for position in range(len(source.headings))]
    headings, *rows = ([markdown_cell(cell) for cell in row] for row in [source.headings, *source.rows])
    return "\n".join(f"| {' | '.join(row)} |" for row in [headings, rule, *rows])


def _findings(record: RunRecord) -> str:
    return "\n".join(
        f"- **{escape(finding.cause)}**{f' in {escape(finding.scenario)}' if finding.scenario else ''}: "
        f"{escape(finding.message)}"
        for finding in record.findings
    )


def _checks(record: RunRecord) -> list[str]:
    checks = content.worst_first(record.checks)
    rows = [[check.outcome, check.name, check.scenario, check.message] for check in checks]
    blocks = ["## Checks", table(tables.Table("", ["Outcome", "Check", "Scenario", "What was seen"], rows, 4))]
    for check in checks:
        if check.evidence:
            blocks += [f"Evidence for {escape(check.name)} in {escape(check.scenario)}:", bullets(check.evidence)]
    return blocks


def summary(record: RunRecord, notes: Sequence[str] = ()) -> str:
    """`notes` go before the record's own caveats."""
    blocks = [f"# {escape(record.namespace)}/{escape(record.name)}: {content.verdict(record)}", content.gist(record)]
    if record.reasons:
        blocks.append(bullets(record.reasons))
    caveats = [*notes, *content.caveats(record)]
    if caveats:
        blocks.append("\n>\n".join(f"> {escape(caveat)}" for caveat in caveats))
    if record.findings:
        blocks += ["## Findings", _findings(record)]
    if record.results:
        blocks.append("## Results")
    for results in tables.results(record):
        blocks += [f"### {results.title}", table(results)]
    if record.checks:
        blocks += _checks(record)
    blocks += ["## Environment", bullets(f"{name}: {value}" for name, value in content.facts(record))]
    return "\n\n".join(blocks) + "\n"


def with_charts(record: RunRecord, pictures: dict[str, str], notes: Sequence[str] = ()) -> str:
    """`pictures` has each chart's title by its path."""
    links = "".join(f"\n![{title}]({path})\n" for path, title in pictures.items())
    return summary(record, notes) + (f"\n## Charts\n{links}" if links else "")
