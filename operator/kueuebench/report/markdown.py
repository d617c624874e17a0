"""A run's summary in Markdown. It needs only the record, so the operator can write it too."""

from collections.abc import Iterable, Sequence

from kueuebench.api.record import RunRecord
from kueuebench.report import content, meanings, overview, result_tables
from kueuebench.report.table import Table
from kueuebench.report.text import markdown as escape
from kueuebench.report.text import markdown_cell


def bullets(lines: Iterable[str]) -> str:
    return "\n".join(f"- {escape(line)}" for line in lines)


def _grid(source: Table) -> str:
    rule = ["---" if position < source.text_columns else "---:" for position in range(len(source.headings))]
    headings, *rows = ([markdown_cell(cell) for cell in row] for row in [source.headings, *source.rows])
    return "\n".join(f"| {' | '.join(row)} |" for row in [headings, rule, *rows])


def table(source: Table) -> str:
    if source.is_list:
        rows = list(map(list, source.figures))
        return _grid(Table(source.title, [source.subject, "Value", "Meaning"], rows, 3))
    legend = bullets(f"{headings}: {meaning}" for headings, meaning in source.legend)
    return "\n\n".join(filter(None, [_grid(source), escape(source.in_every_row), legend]))


def _threshold(line: overview.ThresholdLine) -> str:
    return f"- **{line.label}** {escape(line.text)}" + (f"\n  - {escape(line.meaning)}" if line.meaning else "")


def _opening(record: RunRecord) -> list[str]:
    found = overview.of_record(record)
    blocks = [f"# {escape(record.namespace)}/{escape(record.name)}: {content.verdict(record)}", content.gist(record)]
    if found.reasons or found.answers:
        blocks.append(bullets(found.reasons + found.answers))
    if found.thresholds:
        blocks += ["## Thresholds", "\n".join(map(_threshold, found.thresholds))]
    if found.findings:
        lines = [f"- **{escape(overview.finding_title(each))}**: {escape(each.message)}" for each in found.findings]
        blocks += ["## Findings", "\n".join(lines)]
    return blocks


def _checks(record: RunRecord) -> list[str]:
    checks = content.worst_first(record.checks)
    rows = [[content.label(c.outcome), c.name, c.scenario, c.message] for c in checks if c.outcome != "Passed"]
    passed = dict.fromkeys(check.name for check in checks if check.outcome == "Passed")
    blocks = ["## Checks", f"{content.tally(checks)}." + (f" Passed: {escape(', '.join(passed))}." if passed else "")]
    if rows:
        blocks.append(table(Table("", ["Outcome", "Check", "Scenario", "What was seen"], rows, 4)))
    for check in checks:
        if check.evidence:
            blocks += [f"Evidence for {escape(check.name)} in {escape(check.scenario)}:", bullets(check.evidence)]
    return blocks


def summary(record: RunRecord, notes: Sequence[str] = ()) -> str:
    """`notes` go before the record's own caveats."""
    blocks = _opening(record)
    caveats = [*notes, *content.caveats(record)]
    if caveats:
        blocks.append("\n>\n".join(f"> {escape(caveat)}" for caveat in caveats))
    if record.checks:
        blocks += _checks(record)
    if record.results:
        blocks += ["## Results", meanings.PERCENTILES]
    for results in result_tables.results(record):
        blocks += [f"### {results.title}", table(results)]
    blocks += ["## Environment", bullets(f"{name}: {value}" for name, value in content.facts(record))]
    return "\n\n".join(blocks) + "\n"


def with_charts(record: RunRecord, pictures: dict[str, str], notes: Sequence[str] = ()) -> str:
    """`pictures` has each chart's title by its path."""
    links = "".join(f"\n![{title}]({path})\n" for path, title in pictures.items())
    return summary(record, notes) + (f"\n## Charts\n{links}" if links else "")
