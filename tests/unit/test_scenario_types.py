"""A scenario type is one file, and nothing else knows its name."""

import ast
import json
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from kueuebench.api import loading
from kueuebench.api.errors import UserError
from kueuebench.api.plan import Step
from kueuebench.api.run import RunSpec
from kueuebench.api.scenario_type import scenario_types

ROOT = Path(__file__).parents[2]
SOURCE = ROOT / "operator/kueuebench"

TRY_THE_NEW_TYPE = """
import json
from kueuebench.api import crd
from kueuebench.api.errors import UserError
from kueuebench.api.scenario import Scenario
from tests.unit.builders import Trace, plan

def refusal(scenario):
    try:
        plan(scenario)
    except UserError as error:
        return str(error)

trace = Trace()
for step in trace.record.steps:
    step.type = "burst" if step.scenario == "deep" else step.type
print(json.dumps({
    "schema": crd.structural(Scenario),
    "counts": [step.count for step in plan({"type": "burst", "size": 7, "repeats": 2}).steps],
    "refusals": [refusal({"type": "control", "size": 7}), refusal({"type": "burst"})],
    "proof": trace.check("ScenarioHappened", "deep").message,
    "admissions": sum(event.event == "admitted" for event in trace.log("deep")),
}))
"""


def example():
    """The type that the manual shows."""
    section = (ROOT / "docs/developing.md").read_text().partition("## Adding a scenario type")[2]
    return section.partition("```py\n")[2].partition("```")[0]


def with_file(tmp_path, text, script, name="scenarios/types/burst.py"):
    """Runs the script against a copy of the source that has one more file."""
    shutil.copytree(SOURCE, tmp_path / "kueuebench")
    (tmp_path / "kueuebench" / name).write_text(text)
    prelude = f"import sys; sys.path[:0] = [{str(tmp_path)!r}, {str(ROOT)!r}]\n"
    return subprocess.run([sys.executable, "-c", prelude + script], capture_output=True, text=True)


def test_one_new_file_gives_a_type_its_schema_plan_and_proof(tmp_path):
    done = with_file(tmp_path, example(), TRY_THE_NEW_TYPE)
    assert done.returncode == 0, done.stderr
    seen = json.loads(done.stdout)
    assert "burst" in seen["schema"]["properties"]["type"]["enum"]
    assert seen["schema"]["properties"]["size"]["description"] == "burst: the Jobs to send at once."
    assert {rule["rule"] for rule in seen["schema"]["x-kubernetes-validations"]} >= {
        "!has(self.size) || self.type in ['burst']",
        "!(self.type in ['burst']) || (has(self.size))",
    }
    assert seen["counts"] == [7, 7]
    assert "size applies only to type burst" in seen["refusals"][0] and "a burst needs a size" in seen["refusals"][1]
    assert seen["proof"] == f"{seen['admissions']} Jobs were admitted"


@pytest.mark.parametrize(
    ("old", "new", "error"),
    [
        ("    step_proof = AdmittedProof\n", "", "the scenario type burst has no proof"),
        ('name = "burst"', 'name = "backlog"', "two scenario types are called backlog"),
        ("    size: ", "    pressure: ", "two scenario types declare pressure"),
    ],
)
def test_a_faulty_type_cannot_be_registered(tmp_path, old, new, error):
    assert old in example()
    done = with_file(tmp_path, example().replace(old, new), "import kueuebench.api.scenario")
    assert done.returncode == 1 and f"TypeError: {error}" in done.stderr


def names_branched_on(source, names=None):
    """The names of types in comparisons, in match patterns, in tables by type, and in CEL."""
    names = set(names or scenario_types())
    found = set()
    for node in ast.walk(ast.parse(source)):
        if isinstance(node, ast.Compare | ast.MatchValue):
            operands = [node.left, *node.comparators] if isinstance(node, ast.Compare) else [node.value]
            parts = [part for operand in operands for part in getattr(operand, "elts", [operand])]
            found |= names & {part.value for part in parts if isinstance(part, ast.Constant)}
        elif isinstance(node, ast.Dict):
            keys = names & {key.value for key in node.keys if isinstance(key, ast.Constant)}
            found |= keys if len(keys) > 1 else set()  # alone, preemption and affinity are fields of Kubernetes objects
        elif isinstance(node, ast.Constant) and ".type" in str(node.value):
            found |= {name for name in names if f"'{name}'" in node.value}
    return found


@pytest.mark.parametrize(
    "source",
    [
        "step.type == 'gang'",
        "kind not in ('gang', 'other')",
        "match step.type:\n case 'gang': pass",
        "PROOFS = {'gang': 1, 'mix': 2}",
        "Rule(\"self.type != 'gang'\")",
    ],
)
def test_each_way_to_branch_on_a_name_is_seen(source):
    assert "gang" in names_branched_on(source)


def test_no_file_but_a_types_own_branches_on_its_name():
    found = {
        str(file.relative_to(SOURCE)): names_branched_on(file.read_text())
        for file in SOURCE.rglob("*.py")
        if file.parent != SOURCE / "scenarios/types"
    }
    assert len(found) > 100 and not {file: names for file, names in found.items() if names}


def test_a_switch_that_is_off_is_accepted_for_any_type():
    def validate(**more):
        return loading.validate(RunSpec, {"queueName": "q", "scenarios": [{"name": "a", "type": "backlog"} | more]})

    assert validate(compareDirect=False).scenarios[0].compare_direct is False
    with pytest.raises(UserError, match="compareDirect applies only to type control, gang"):
        validate(compareDirect=True)
    with pytest.raises(UserError, match="refill applies only to type preemption"):
        validate(refill=False)


def test_a_stored_step_of_an_unknown_type_is_refused():
    with pytest.raises(UserError, match="'other' is not a scenario type"):
        loading.validate(Step, {"scenario": "a", "type": "other", "count": 1, "shapes": {}, "batches": []})
