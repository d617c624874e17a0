"""A diagnosis as Markdown: one screen for each failure, and then the details. Text from logs stays text."""

import re
from collections.abc import Iterator
from pathlib import Path
from urllib.parse import quote

from kueuebench.diagnose.model import Citation, Claim, Diagnosis, Explanation, Group, Subject
from kueuebench.diagnose.suite.source import repository_path
from kueuebench.diagnose.suite.values import shortened

WIDEST = 200
"""Of a value or a quotation in an answer. The details have more."""
_CONTROL = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]")


def _text(words: str) -> str:
    return re.sub(r"[\\`*\[\]<>|&]|(?<!\w)_|_(?!\w)", r"\\\g<0>", _CONTROL.sub("?", " ".join(words.split())))


def _fence(content: str, least: int) -> str:
    return "`" * max(least, 1 + max(map(len, re.findall(r"`+", content)), default=0))


def _span(content: str) -> str:
    fence, pad = _fence(content, 1), " " if "`" in content else ""
    return f"{fence}{pad}{content}{pad}{fence}"


def _link(path: Path, label: str, line: int) -> str:
    """The target is absolute, so it opens wherever the text is saved."""
    return f"[{_text(label)}:{line}]({quote(str(path), errors='replace')}#L{line})"


def _value(content: str, most: int) -> str:
    return _span(_CONTROL.sub("?", shortened(content, most)) or " ")


def _place(place: str) -> str:
    logged, _, number = place.rpartition(":")
    return _value(f"{repository_path(logged) or logged}:{number}", WIDEST)


def _title(subject: Subject) -> str:
    return _text(subject.name + (f" ({subject.job})" if subject.job else ""))


def _rate(group: Group) -> str:
    if group.rate is None or group.runs is None:
        return "no JUnit file"
    return f"{round(group.rate * group.runs)} of {group.runs} runs, {group.rate:.0%}"


def _groups(groups: list[Group]) -> str:
    rows = [
        [_text(each.name), _text(each.failing_line or ""), str(each.failures), _rate(each), ", ".join(each.causes)]
        for each in groups
    ]
    table = [["Test", "Line", "Failures", "Rate", "Cause"], ["---", "---", "---:", "---", "---"], *rows]
    return "\n".join(f"| {' | '.join(row)} |" for row in table) if rows else ""


def _comparison(subject: Subject, *, is_brief: bool) -> Iterator[str]:
    most = WIDEST if is_brief else 10 * WIDEST
    if subject.description:
        yield f"- The test says: {_value(subject.description, most)}"
    yield f"- Observed: {_value(subject.observed, most)}"
    yield f"- Expected: {_value(subject.expected, most)}"
    for each in subject.differences[: 3 if is_brief else None]:
        observed, expected = _value(each.observed, most // 2), _value(each.expected, most // 2)
        yield f"- {_value(each.field, most)} is {observed}, not {expected}"
    for state in subject.objects[-2 if is_brief else 0 :]:
        if not (is_brief and str(state) in subject.observed[:WIDEST]):
            yield f"- {_value(str(state), most)}"
        for condition in [] if is_brief else state.conditions:
            if condition.message:
                yield f"  - {_text(condition.type)}: {_value(condition.message, most)}"


class _Writer:
    def __init__(self, root: Path) -> None:
        self._root = root

    def _cited(self, citation: Citation) -> str:
        return f"{_span(citation.text)} {_link(self._root / citation.file, citation.file, citation.line)}"

    def _claims(self, claims: list[Claim]) -> Iterator[str]:
        for claim in claims:
            yield f"- {_text(claim.says)}"
            yield from (f"  - {self._cited(citation)}" for citation in claim.evidence)

    def _explanations(self, found: list[Explanation], *, ranked: bool) -> Iterator[str]:
        for number, each in enumerate(found, 1):
            confidence = f" ({each.confidence.lower()} confidence)" if ranked and each.confidence else ""
            yield f"{number}. **{_text(each.cause)}**{confidence}. {_text(each.message)}"
            yield from (f"    - {self._cited(citation)}" for citation in each.evidence)
            if each.missing:
                yield f"    - Missing: {_text(', '.join(each.missing))}"
            if ranked and each.recommendation:
                yield f"    - Recommendation: {_text(each.recommendation)}"

    def _code(self, subject: Subject) -> Iterator[str]:
        for code in subject.code:
            fence, path = _fence(code.text, 3), Path(code.file)
            yield f"{code.title}, {_link(path, path.name, code.line)}\n"
            yield f"{fence}go\n{_CONTROL.sub('?', code.text)}\n{fence}\n"

    def answer(self, subject: Subject) -> Iterator[str]:
        yield f"## {_title(subject)}"
        if not subject.findings:
            return
        best, *others = subject.findings
        confidence = f" ({best.confidence.lower()} confidence)" if best.confidence else ""
        yield f"**{_text(best.cause)}**{confidence}. {_text(shortened(best.message, 2 * WIDEST))}"
        points = list(_comparison(subject, is_brief=True))
        if subject.failing_line:
            is_elsewhere = subject.helper_line not in (None, subject.failing_line)
            helper = f", polling {_place(subject.helper_line or '')}" if is_elsewhere else ""
            points.append(f"- Failed at {_place(subject.failing_line)}{helper}")
        dumped = [f"/{state.name}: " for state in subject.objects]
        told = [claim for claim in subject.stories if any(name in claim.says for name in dumped)][-1:]
        points += [
            f"- {_text(shortened(c.says, 2 * WIDEST))}" for c in (*told, *subject.parting[:2], *subject.earlier[:2])
        ]
        for citation in best.evidence[:2] if best.confidence else []:
            points.append(f"- {self._cited(citation.model_copy(update={'text': citation.text[:WIDEST].rstrip()}))}")
        if others:
            points.append(f"- Also: {', '.join(_text(each.cause) for each in others)}")
        if best.missing:
            points.append(f"- Missing: {_text(shortened(', '.join(best.missing), WIDEST))}")
        if best.recommendation:
            points.append(f"- Recommendation: {_text(best.recommendation)}")
        yield "\n".join(points)

    def details(self, subject: Subject) -> Iterator[str]:
        yield f"## {_title(subject)}"
        sections = {
            "Causes": self._explanations(subject.findings, ranked=True),
            "Observed and expected": _comparison(subject, is_brief=False),
            "What happened": self._claims(subject.facts),
            "Stacks": self._claims(subject.stacks),
            "Against a run that passed": self._claims(subject.parting),
            "Before it": self._claims(subject.earlier),
            "Workloads and queues": self._claims(subject.stories),
            "Placement": self._claims(subject.placement),
            "Timeline (UTC)": (
                f"- {_text(moment.time[11:23].rstrip('Z'))} {_text(moment.source)}: {self._cited(moment)}"
                for moment in subject.timeline
            ),
            "Code": self._code(subject),
            "Also seen, and not shown to matter": self._explanations(subject.leads, ranked=False),
        }
        for title, content in sections.items():
            if body := "\n".join(content).rstrip():
                yield f"### {title}\n\n{body}"


def render(diagnosis: Diagnosis) -> str:
    writer = _Writer(Path(diagnosis.root))
    best = sorted((s for s in diagnosis.subjects if s.findings), key=lambda subject: -subject.findings[0].score)
    grouped = {id(diagnosis.subjects[place]) for group in diagnosis.groups for place in group.subjects}
    # Of a group, the failure with the best answer speaks for all.
    members = ([diagnosis.subjects[place] for place in group.subjects] for group in diagnosis.groups)
    answered = [max(own, key=lambda subject: subject.findings[0].score) for own in members]
    answered += [subject for subject in best if id(subject) not in grouped]
    summary = [f"- **{_text(subject.findings[0].cause)}**: {_title(subject)}" for subject in best]
    parts = ["# Diagnosis", _groups(diagnosis.groups) or "\n".join(summary if len(summary) > 1 else [])]
    parts += [part for subject in answered for part in writer.answer(subject)]
    parts += [_text(note) for note in diagnosis.notes]
    if diagnosis.subjects:
        parts += ["# Details", *(part for subject in diagnosis.subjects for part in writer.details(subject))]
    return "\n\n".join(filter(None, parts))
