"""A diagnosis as Markdown. Text from logs stays text."""

import re
from collections.abc import Iterator
from pathlib import Path
from urllib.parse import quote

from kueuebench.diagnose.model import Citation, Claim, Diagnosis, Explanation, Subject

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
            if ranked and each.recommendation:
                yield f"    - Recommendation: {_text(each.recommendation)}"

    def _code(self, subject: Subject) -> Iterator[str]:
        for code in subject.code:
            fence, path = _fence(code.text, 3), Path(code.file)
            yield f"{code.title}, {_link(path, path.name, code.line)}\n"
            yield f"{fence}go\n{_CONTROL.sub('?', code.text)}\n{fence}\n"

    def subject(self, subject: Subject) -> Iterator[str]:
        yield f"## {_text(subject.name)}"
        sections = {
            "What happened": self._claims(subject.facts),
            "Placement": self._claims(subject.placement),
            "Timeline (UTC)": (
                f"- {_text(moment.time[11:23].rstrip('Z'))} {_text(moment.source)}: {self._cited(moment)}"
                for moment in subject.timeline
            ),
            "Code": self._code(subject),
            "Causes": self._explanations(subject.findings, ranked=True),
            "Also seen, and not shown to matter": self._explanations(subject.leads, ranked=False),
        }
        for title, content in sections.items():
            if body := "\n".join(content).rstrip():
                yield f"### {title}\n\n{body}"


def render(diagnosis: Diagnosis) -> str:
    writer = _Writer(Path(diagnosis.root))
    best = sorted((s for s in diagnosis.subjects if s.findings), key=lambda subject: -subject.findings[0].score)
    summary = [f"- **{_text(subject.findings[0].cause)}**: {_text(subject.name)}" for subject in best]
    parts = ["# Diagnosis", "\n".join(summary), *map(_text, diagnosis.notes)]
    parts += [part for subject in diagnosis.subjects for part in writer.subject(subject)]
    return "\n\n".join(filter(None, parts))
