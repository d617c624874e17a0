"""Files as people save them, and mistakes as people make them."""

import json

import pytest
import yaml
from typer.testing import CliRunner

from kueuebench.api.errors import UserError
from kueuebench.cli.inputs import RunFlags
from kueuebench.cli.main import app
from tests.kueue_perf import configs

HEAD = "apiVersion: kueuebench.io/v1alpha1\nkind: BenchmarkRun\nmetadata: {name: x}\n"
CLEAN = HEAD + "spec:\n  queueName: bench\n  job:\n    duration: 1m30s\n"


def invoke(*args):
    return CliRunner().invoke(app, list(map(str, args)), catch_exceptions=False)


@pytest.fixture
def validate(tmp_path):
    def run(content, *flags):
        (tmp_path / "run.yaml").write_bytes(content if isinstance(content, bytes) else content.encode())
        return json.loads(invoke("validate", tmp_path / "run.yaml", "--json", *flags).stdout)

    return run


@pytest.mark.parametrize(
    "saved",
    [
        CLEAN.replace("\n", "\r\n"),
        "\ufeff" + CLEAN,
        CLEAN.encode("utf-16"),
        f"# a note\n---\n{CLEAN}    # another\n...\n",
        f"---\n---\napiVersion: v1\nkind: Namespace\nmetadata: {{name: a}}\n---\n\ufeff{CLEAN}---\n",
        json.dumps(yaml.safe_load(CLEAN), indent="\t"),
        json.dumps({"apiVersion": "v1", "kind": "List", "items": [yaml.safe_load(CLEAN)]}),
        CLEAN + "  thresholds:\n",
        CLEAN.replace("bench\n", "!!str bench\n"),
        # The anchored mapping overrides a merged key, and is itself merged before it is built.
        HEAD + "status: {a: {b: {c: &job {<<: {duration: 1s}, duration: 1m30s}}}}\n"
        "spec: {queueName: bench, job: {<<: *job}}",
    ],
)
def test_a_file_as_people_save_it_reads_like_a_clean_one(validate, saved):
    assert validate(saved) == validate(CLEAN)


@pytest.mark.parametrize("note", ["\U0001f680 go", "\\ud83d\\ude80", "\\\U0001f680", "a/b \u00e9\t"])
def test_escapes_in_json_are_read(validate, note):
    manifest = yaml.safe_load(CLEAN)
    manifest["metadata"]["annotations"] = {"note": note}
    assert validate(json.dumps(manifest))["manifests"] == [manifest]


def test_an_unquoted_fraction_works_and_validate_says_that_kubectl_refuses_it(validate):
    answer = validate(HEAD + "spec: {queueName: q, job: {cpu: 0.1, memory: 1e9}}")
    assert answer["manifests"][0]["spec"]["job"] == {"cpu": "0.1", "memory": 10**9}
    (warning,) = answer["warnings"]
    assert "spec.job.cpu" in warning and 'write "0.1" in quotes' in warning
    with pytest.raises(UserError, match="kubectl"):
        validate(HEAD + "spec: {queueName: q, job: {cpu: 0.1}}", "--strict")


@pytest.mark.parametrize(
    ("spec", "words"),
    [
        ("queuename: q", "spec.queuename: unknown field; did you mean queueName?"),
        ("queue_name: q", "did you mean queueName?"),
        (
            "queueName: q, scenarios: [{name: a, type: control, job: {memroy: 1Gi}}]",
            "scenarios[0].job.memroy: unknown field; did you mean memory?",
        ),
        ("queueName: q, job: {memory: 100m}", "memory ends in m, which means thousandths of a byte"),
        ("queueName: q, job: {memory: 1GB}", "spec.job.memory: '1GB' is not a quantity"),
        ("queueName: q, job: {duration: 5}", "spec.job.duration: '5' is not a duration"),
        ("queueName: q, timeout: 1:30", "spec.timeout: '1:30' is not a duration"),
        (
            "queueName: q, scenarios: [{name: a, type: control, counts: [0]}]",
            "counts[0]: must be greater than or equal to 1",
        ),
        (
            "queueName: q, scenarios: [{name: a, type: control, counts: [1000000000]}]",
            "counts[0]: must be less than or equal to 1000000",
        ),
        ("queueName: q, scenarios: [{name: a, type: control}, {name: a, type: backlog}]", "duplicate name"),
        ("queueName: q, scenarios: [{name: a, type: control, pressure: 2}]", "pressure applies only to type backlog"),
        ("queueName: q, thresholds: [{metric: admisionLatency.p95, max: 1s}]", "did you mean admissionLatency.p95?"),
        ("queueName: q, thresholds: [{metric: admissionLatency.p95, max: 2}]", "write it like 2s"),
        ("queueName: q, thresholds: [{metric: completionRatio, min: 0.99}]", "write it like 99%"),
        (
            "queueName: q, thresholds: [{metric: failed, max: 0, scenario: typo}]",
            "names a scenario that this run does not have",
        ),
        ("queueName: q, queueName: r", "line 4: queueName is set twice"),
        ("profile: local-safe", "queueName is missing"),
    ],
)
def test_a_mistake_is_named_with_its_fix(validate, spec, words):
    with pytest.raises(UserError) as error:
        validate(f"{HEAD}spec: {{{spec}}}")
    assert words in str(error.value)


BOMB = "a0: &a0 [x, x]\n" + "".join(f"a{n}: &a{n} [*a{n - 1}, *a{n - 1}]\n" for n in range(1, 60))
LONG = "x" * 900_000
MERGES = "a0: &a0 {k: v}\n" + "".join(f"a{n}: &a{n} {{<<: [*a{n - 1}, *a{n - 1}]}}\n" for n in range(1, 60))
TOWER = "a0: &a0 x\n" + "".join(f"a{n}: &a{n} {'[' * 40}*a{n - 1}{']' * 40}\n" for n in range(1, 60))


@pytest.mark.parametrize(
    ("content", "words"),
    [
        (CLEAN + "#" * 2**20, "limit of 1 MiB"),
        (BOMB, "limit of 1,000 aliases"),
        ("a: &a [*a]", "limit of 1,000 aliases"),
        (f"{HEAD}status: &s {LONG}\nspec: {{timeout: [{'*s, ' * 990}]}}", "line 5: the file is past the limit"),
        (f"a: &a [{LONG}]\nb: &b [*a, *a, *a]\nc: [*b, *b]", "8 MiB of text"),
        (f"a: &a {{k: {LONG}}}\nb: [{'{<<: *a}, ' * 20}]", "8 MiB of text"),
        (MERGES, "200,000 values"),
        (TOWER, "line 3: the file is past the limit"),
        (CLEAN + "  cancel: !!bool maybe", "line 8: 'maybe' is not a valid !!bool"),
        (CLEAN + "  cancel: !Ref other", "line 8: the tag !Ref is unknown"),
        (CLEAN + "  timeout: " + "9" * 5000, "line 8: this number is over the limit of 400 digits"),
        (CLEAN + "  timeout: 0x" + "f" * 5000, "line 8: this number is over the limit of 400 digits"),
        ('{"kind": "\\ud83d"}', "half of a character"),
        ('{"kind": "\\ude80\\ud83d"}', "half of a character"),
        (CLEAN + "# \x1b[0m", "line 8: YAML cannot hold the character '\\x1b'"),
        ("[" * 60 + "]" * 60, "50 levels"),
        ("[" * 5000, "depth"),
        (CLEAN.replace("  queueName", "\tqueueName"), "indent with spaces"),
        (CLEAN.encode() + b"# caf\xe9", "line 8: this is not UTF-8"),
        ("", "holds no BenchmarkRun"),
        (CLEAN.replace("BenchmarkRun", "BenchmarkRuns"), "use BenchmarkRun"),
        (CLEAN + "---\n" + CLEAN.replace("1m30s", "soon"), "document 2: spec.job.duration"),
    ],
    ids=lambda value: str(value)[:20],
)
def test_a_file_that_cannot_be_used_says_why(validate, content, words):
    with pytest.raises(UserError) as error:
        validate(content)
    assert words in str(error.value)


@pytest.mark.parametrize(
    "tag",
    ["bool", "int", "float", "binary", "timestamp", "omap", "pairs", "set", "str", "seq", "map", "merge", "value"],
)
def test_a_wrong_value_is_refused_whatever_its_tag(validate, tag):
    for value in ("maybe", "''", "'-'", "0x_", "nan", "2001-13-45", "[a]", "[{a: b}]", "{a: b}", "{<<: a}"):
        with pytest.raises(UserError, match=r"line 8: |spec\.timeout: "):
            validate(f"{CLEAN}  timeout: !!{tag} {value}")


def test_flags_make_a_run_or_override_a_files(tmp_path):
    (run,) = RunFlags(None, None, "q", None, ["backlog"], "8, 2,2", 3).runs()
    assert run.manifest()["spec"] == {
        "queueName": "q",
        "scenarios": [{"name": "backlog", "type": "backlog", "counts": [2, 8], "repeats": 3}],
    }
    (tmp_path / "run.yaml").write_text(CLEAN)
    (run,) = RunFlags(tmp_path / "run.yaml", "y", "other", None, None, None, None).runs()
    assert (run.name, run.spec.queue_name, run.spec.job.duration) == ("y", "other", "1m30s")
    with pytest.raises(UserError, match="--counts"):
        RunFlags(None, None, "q", None, None, "2;4", None).runs()


def test_kueues_baseline_is_imported_unchanged(validate):
    printed = invoke(
        "import", "kueue-perf", configs() / "baseline/generator.yaml", configs() / "baseline/rangespec.yaml"
    ).stdout
    answer = validate(printed)
    spec = answer["manifests"][0]["spec"]
    (scenario,) = spec["scenarios"]
    assert not answer["warnings"] and (len(scenario["queues"]), len({q["cohort"] for q in scenario["queues"]})) == (
        30,
        5,
    )
    assert [
        (c["name"], c["count"] * len(c["queues"]), c["priority"], c["job"]["cpu"]) for c in scenario["classes"]
    ] == [("small", 10_500, 50, 1), ("medium", 3000, 100, 5), ("large", 1500, 200, 20)]
    assert {"scenario": "kueue-perf", "metric": "meanLastAdmission", "className": "large", "max": "11000ms"} in spec[
        "thresholds"
    ]
    assert {"scenario": "kueue-perf", "metric": "quotaUtilisation", "min": "55%"} in spec["thresholds"]


def test_a_topology_is_dropped_only_when_asked(validate):
    files = configs() / "tas/generator.yaml", configs() / "tas/rangespec.yaml"
    whole = invoke("import", "kueue-perf", *files)
    (scenario,) = validate(whole.stdout)["manifests"][0]["spec"]["scenarios"]
    assert len(scenario["topologies"][0]["levels"]) == 3 and all("topology" in c["job"] for c in scenario["classes"])
    (pool,) = yaml.safe_load(whole.stderr[whole.stderr.index("apiVersion") :])["spec"]["nodePools"]
    assert (pool["count"], pool["labels"]) == (640, scenario["flavors"][0]["nodeLabels"])
    assert [level["count"] for level in pool["topology"]] == [1, 10]
    classes = validate(invoke("import", "kueue-perf", *files, "--ignore-topology").stdout)["manifests"][0]["spec"][
        "scenarios"
    ][0]["classes"]
    assert sum(c["count"] * len(c["queues"]) for c in classes) == 15_000
    assert {c["job"]["pods"] for c in classes} == {2, 4, 8} and not any("topology" in c["job"] for c in classes)
