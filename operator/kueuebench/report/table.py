"""A table of text, and how it is cut down to what a reader has to look at."""

from dataclasses import dataclass, field, replace

ABSENT = "\u2013"


@dataclass(frozen=True)
class Table:
    title: str
    headings: list[str]
    rows: list[list[str]]
    text_columns: int = 2
    """The columns after these hold numbers."""
    meanings: dict[str, str] = field(default_factory=dict)
    """By heading."""
    terms: dict[str, str] = field(default_factory=dict)
    """The meanings of the figures that its rows name."""
    common: list[tuple[str, str]] = field(default_factory=list)
    """The heading and value of each column that was left out because it had one value."""

    @property
    def is_list(self) -> bool:
        """One row of figures reads better downwards, with each one's meaning beside it."""
        return len(self.rows) == 1 and bool(self.meanings)

    @property
    def subject(self) -> str:
        """What a list is about."""
        return ", ".join(filter(None, self.rows[0][: self.text_columns]))

    @property
    def figures(self) -> list[tuple[str, str, str]]:
        """The heading, value and meaning of each figure of a list."""
        pairs = list(zip(self.headings, self.rows[0], strict=True))[self.text_columns :]
        return [(heading, value, self.meanings.get(heading, "")) for heading, value in pairs]

    @property
    def in_every_row(self) -> str:
        listed = "; ".join(f"{heading} {value}" for heading, value in self.common)
        return f"In every row: {listed}." if listed else ""

    @property
    def legend(self) -> list[tuple[str, str]]:
        """Headings with one meaning, such as two percentiles of one time, share an entry."""
        by_meaning: dict[str, list[str]] = {}
        for term, meaning in self.terms.items():
            by_meaning.setdefault(meaning, []).append(term)
        for heading in [*self.headings, *(heading for heading, _ in self.common)]:
            if heading in self.meanings:
                by_meaning.setdefault(self.meanings[heading], []).append(heading)
        return [(" / ".join(headings), meaning) for meaning, headings in by_meaning.items()]

    def condensed(self) -> "Table":
        """Without its empty columns. A column with one value in every row is told once, unless no other would stay."""
        values = [set(column) for column in zip(*self.rows, strict=True)]
        filled = [place for place, column in enumerate(values) if column - {ABSENT, ""}]
        names = [place for place in filled if place < self.text_columns]
        figures = [place for place in filled if place >= self.text_columns]

        def varying(places: list[int]) -> list[int]:
            return [place for place in places if len(values[place]) > 1] or places

        kept = varying(names) + varying(figures)
        return replace(
            self,
            headings=[self.headings[place] for place in kept],
            rows=[[row[place] for place in kept] for row in self.rows],
            text_columns=len(varying(names)),
            common=[(self.headings[place], self.rows[0][place]) for place in filled if place not in kept],
        )


def with_figures(tables: list[Table]) -> list[Table]:
    """Each of them condensed, except those that then have no figure left."""
    condensed = [table.condensed() for table in tables]
    return [table for table in condensed if len(table.headings) > table.text_columns]
