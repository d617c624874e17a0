"""Users read the words of Kubernetes and of the glossary, not words that only this project would choose."""

import ast
import re

import pytest

from tools.chart import ROOT

# Each pattern, with what to write instead.
PRIVATE_WORDS = {
    r"mend(s|ed|ing)?": "fix",
    r"(re|mis)?spel(t|l|ls|led|ling|lings)": "write, format or typo",
    r"holes?": "gap",
    r"reckon(s|ed|ing)?": "calculate or estimate",
    r"anew": "again",
    r"suffering": "overload",
}
TEXT_SUFFIXES = {".py", ".md", ".yaml", ".json", ".txt", ".tpl", ".lua", ".html"}


def private_words(text, first_line=1):
    """The line of each private word, the word, and what to write instead. A part of an identifier is no word."""
    return [
        (number, match[0], instead)
        for number, line in enumerate(text.splitlines(), start=first_line)
        for pattern, instead in PRIVATE_WORDS.items()
        for match in re.finditer(rf"\b({pattern})\b", line, re.IGNORECASE)
    ]


def private_words_in_strings(source):
    """Docstrings count too, since they become field descriptions and help."""
    constants = [node for node in ast.walk(ast.parse(source)) if isinstance(node, ast.Constant)]
    strings = [node for node in constants if isinstance(node.value, str)]
    return [found for node in strings for found in private_words(node.value, node.lineno)]


def complaints(path):
    search = private_words_in_strings if path.suffix == ".py" else private_words
    found = search(path.read_text())
    return [f"{path.relative_to(ROOT)}:{line}: {word!r}; use {instead}" for line, word, instead in found]


@pytest.mark.parametrize("pattern", ["*.md", "docs/**/*", "charts/**/*", "crds/*", "manifests/**/*", "operator/**/*"])
def test_no_private_word_reaches_a_user(pattern):
    paths = [path for path in sorted(ROOT.glob(pattern)) if path.suffix in TEXT_SUFFIXES]
    assert paths
    assert [complaint for path in paths for complaint in complaints(path)] == []


def test_a_private_word_is_found_in_any_case_but_not_inside_another_word():
    text = "We recommend the whole of spell_amount.\nMend the holes."
    assert private_words(text) == [(2, "Mend", "fix"), (2, "holes", "gap")]


def test_messages_and_docstrings_are_searched_but_not_names():
    source = 'def refuse(hole):\n    """Says what to mend."""\n    return f"{hole} is misspelt"\n'
    assert [(line, word) for line, word, _ in private_words_in_strings(source)] == [(2, "mend"), (3, "misspelt")]
