"""Every example in the manual and in manifests/examples is one that works."""

import re
import shlex
from pathlib import Path

import pytest

from kueuebench.analysis.checks import registry
from kueuebench.api import documents, loading
from kueuebench.cli import inputs
from kueuebench.setups.spec import SandboxSpec
from tests.unit.builders import Trace
from tools.reference import commands

ROOT = Path(__file__).parents[2]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def blocks(language):
    return [
        pytest.param(block, id=f"{page.name}-{number}")
        for page in PAGES
        for number, block in enumerate(re.findall(rf"```(?:{language})\n(.*?)```", page.read_text(), re.DOTALL))
    ]


@pytest.mark.parametrize("example", sorted((ROOT / "manifests/examples").glob("*.yaml")), ids=lambda path: path.name)
def test_an_example_file_is_valid(example):
    found, _ = inputs.read(example)
    assert found and not [warning for document in found for warning in document.warnings]


@pytest.mark.parametrize("block", blocks("yaml"))
def test_a_manifest_in_the_manual_is_valid(block):
    parsed = loading.parse_documents(block.encode(), "the block")
    assert parsed
    for document in parsed:
        if isinstance(document, dict) and document.get("kind") == "Sandbox":
            loading.validate(SandboxSpec, document["spec"])
        elif isinstance(document, dict) and "kueuebench.io" in document.get("apiVersion", ""):
            assert documents.parse(document).warnings == []


def test_commands_in_the_manual_exist_with_their_options():
    known = {
        path: {option for parameter in command.params for option in parameter.opts + parameter.secondary_opts}
        for path, command in commands()
    }
    text = "\n".join(page.read_text() for page in PAGES).replace("\\\n", " ")
    verbs = "|".join({path.split()[1] for path in known})
    lines = re.findall(
        rf"(?:^ *|`|bin/)(kueuebench (?:{verbs}) [^`\n|>#&]*)",
        text,
        re.MULTILINE,
    )
    assert len(lines) > 30
    for line in lines:
        (path,) = (path for path in known if f"{line} ".startswith(f"{path} "))
        assert {word.partition("=")[0] for word in shlex.split(line) if re.match(r"--?[a-z]", word)} <= known[path] | {
            "--help"
        }, line


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    assert page.name == "README.md" or f"({page.name})" in (ROOT / "docs/README.md").read_text()
    for target, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
        path = page.parent / target if target else page
        assert path.exists(), target
        if anchor:
            headings = re.findall(r"^#+ (.*)", path.read_text(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings], anchor


def developers_example(word):
    blocks = re.findall(r"```py(?:thon)?\n(.*?)```", (ROOT / "docs/developing.md").read_text(), re.DOTALL)
    (code,) = (block for block in blocks if word in block)
    return code


async def test_the_example_of_the_simulated_cluster_passes(cluster):
    defined = {}
    exec(developers_example("cluster.faults"), defined)
    await defined["test_a_429_is_waited_out"](cluster)


def test_the_example_check_works(monkeypatch):
    monkeypatch.setattr(registry, "STEP_CHECKS", [])
    exec(developers_example("NoLoops"), {})
    trace = Trace()
    assert trace.check("NoLoops", "evict").outcome == "Passed"
    trace.log("evict").extend([event for event in trace.log("evict") if event.event == "preempted"] * 3)
    assert trace.check("NoLoops", "evict").outcome == "Failed"


def test_the_example_check_with_a_reducer_works(monkeypatch):
    monkeypatch.setattr(registry, "STEP_CHECKS", [])
    before = list(registry.REDUCERS)
    try:
        exec(developers_example("NoTimeouts"), {})
        trace = Trace()
        assert trace.check("NoTimeouts", "evict").outcome == "Passed"
        eviction = next(event for event in trace.log("evict") if event.event == "evicted")
        trace.log("evict").append(eviction._replace(reason="PodsReadyTimeout"))
        assert trace.check("NoTimeouts", "evict").outcome == "Failed"
    finally:
        registry.REDUCERS[:] = before
