"""What a test observed and expected, and whether a state that it prints is to blame."""

import random

import pytest

from tests.unit.diagnose.trees import NS, TIMEOUT, WORKLOAD, Tree, causes, diagnose, ref, zap

FULL = "couldn't assign flavors to pod set main: insufficient unused quota for cpu in flavor spot, 2 more needed"
PREEMPTED = "Preempted to accommodate a workload (UID: 4)"
FALSE = ["Expected", "    <bool>: false", "to be true"]


def workload(name, *conditions):
    """As Kueue's tests print one, in YAML."""
    lines = [
        "    <*v1beta2.Workload | 0xc000123456>: metadata:",
        "          finalizers:",
        "          - example.com/in-use",
    ]
    lines += ["          managedFields:", "          - manager: kueue", "            name: not-its-name"]
    lines += [f"          name: {name}", f"          namespace: {NS}", "        status:", "          conditions:"]
    for kind, status, message in conditions:
        head, tail = message[:40].rpartition(" ")[0], message[len(message[:40].rpartition(" ")[0]) + 1 :]
        lines += [f"          - message: '{head}", f"              {tail}'", "            reason: Why"]
        lines += [f'            status: "{status}"', f"            type: {kind}"]
    return [*lines, "          requeueCount: 2"]


MESSAGES = {
    "scalar": (["Expected", "    <int32>: 3", "to equal", "    <int32>: 4"], "3", "4", []),
    "bound": (["Expected", "    <float64>: 0.25", "to be >", "    <float64>: 0.5"], "0.25", "to be > 0.5", []),
    "length": (["Expected", "    <[]v1.Pod | len:0, cap:0>: []", "to have length 2"], "[]", "to have length 2", []),
    "negated": (["Expected", "    <*v1.Time | 0x0>: nil", "not to be nil"], "nil", "not to be nil", []),
    "struct": (
        [
            *("Expected", "    <v1.JobStatus>: {", "        Active: 1,", '        Note: "a, {b}: <c>",', "    }"),
            *("to equal", '    <v1.JobStatus>: {Active: 2, Note: "a, {b}: <c>"}'),
        ],
        '{Active: 1, Note: "a, {b}: <c>"}',
        '{Active: 2, Note: "a, {b}: <c>"}',
        [("Active", "1", "2")],
    ),
    "element": (
        [
            "Expected",
            '    <[]v1.Condition | len:2>: [{Type: "A", Status: "True"}, {Type: "B", Status: "False", Message: "m"}]',
            "to contain element matching",
            "    <*matchers.BeComparableToMatcher | 0xc1>: {",
            '        Expected: <v1.Condition>{Type: "B", Status: "True", Message: ""}}',
        ],
        None,
        None,
        [("Status", "False", "True")],
    ),
    "comparable": (
        [
            "Expected object to be comparable, diff:   v1beta2.ClusterQueueStatus{",
            *(
                "  \tAdmitted: 1,",
                "  \tUsage: v1.Usage{",
                '-\xa0\t\tTotal: s"2",',
                '+\xa0\t\tTotal: s"3",',
                "  \t},",
                "  }",
            ),
        ],
        'Total: s"2"',
        'Total: s"3"',
        [("Usage.Total", 's"2"', 's"3"')],
    ),
    "got first": (["picked (-got +want):", '- \t"anjou",', '+ \t"bosc",'], '"anjou"', '"bosc"', []),
    "error": (
        [
            "Unexpected error:",
            "    <*net.OpError | 0xc1>: ",
            "    the shed is locked",
            "    {",
            "        Op: 1,",
            "    }",
            "occurred",
        ],
        "the shed is locked",
        "no error",
        [],
    ),
    "old error": (
        [
            "Expected success, but got an error:",
            "    <*errors.StatusError | 0xc1>: {",
            '        Message: "no \\"x\\"",',
        ],
        'no "x"',
        "no error",
        [],
    ),
    "no error": (["Expected an error to have occurred.  Got:", "    <nil>: nil"], "no error", "an error", []),
    "words": (["crates: got 3, want 4"], "3", "4", []),
}


def subject_of(tmp_path, *message, **more):
    (subject,) = diagnose(Tree(noise=False).says(TIMEOUT, *message, **more).write(tmp_path))["subjects"]
    return subject


@pytest.mark.parametrize("name", MESSAGES)
def test_observed_and_expected(tmp_path, name):
    message, observed, expected, differences = MESSAGES[name]
    subject = subject_of(tmp_path, *message)
    assert observed is None or (subject["observed"], subject["expected"]) == (observed, expected)
    assert [tuple(each.values()) for each in subject["differences"]] == differences


def test_a_message_that_is_cut_anywhere_is_still_told(tmp_path):
    dice = random.Random(3)
    for message, *_ in MESSAGES.values():
        text = "\n".join([*workload("a", ("Evicted", "True", PREEMPTED)), *message])
        for _ in range(8):
            cut = text[dice.randrange(len(text) // 2) : dice.randrange(len(text) // 2, len(text))]
            subject = subject_of(tmp_path, *cut.split("\n"))
            assert subject["observed"] and subject["expected"]


def test_an_objects_conditions_finalizers_and_counts(tmp_path):
    subject = subject_of(tmp_path, "It should be done", *workload("picker", ("QuotaReserved", "False", FULL)), *FALSE)
    assert subject["description"] == "It should be done"
    assert subject["objects"] == [
        {
            "kind": "Workload",
            "name": "picker",
            "namespace": NS,
            "finalizers": ["example.com/in-use"],
            "conditions": [{"type": "QuotaReserved", "status": "False", "reason": "Why", "message": FULL}],
            "counts": {"requeueCount": 2},
        }
    ]


def test_an_object_in_gos_notation(tmp_path):
    dump = [
        "    <[]v1beta1.Workload | len:1, cap:1>: [",
        '        {ObjectMeta: {Name: "picker", DeletionTimestamp: nil, Finalizers: ["a/b"]},',
        '            Status: {Conditions: [{Type: "Finished", Status: "True", Reason: "Done"}]}},',
        "    ]",
    ]
    subject = subject_of(tmp_path, "Expected", *dump, "to be empty")
    assert subject["observed"] == "Workload picker: Finished=True (Done); finalizers a/b"


def named(*names):
    return f"    <[]string | len:{len(names)}>: [{', '.join(f'{chr(34)}{name}{chr(34)}' for name in names)}]"


WAITING = [f"        message: {FULL}"]
TWO = [*workload("big"), *WAITING, *workload("small")]
UNSCHEDULABLE = ['pod: {Message: "0/2 nodes are available: 2 Insufficient cpu."}']


@pytest.mark.parametrize(
    ("message", "more", "cause"),
    [
        (["Workload should be admitted", *WAITING, *FALSE], {}, "WaitingForQuotaOrTopology"),
        (["Workload should have a label", *WAITING, *FALSE], {}, None),
        (["Workload should be evicted", *WAITING, *FALSE], {}, None),
        (["admitted Workloads", *WAITING, "Expected", "    <int>: 3", "to equal", "    <int>: 2"], {}, None),
        (["with quota reserved", *TWO, "Expected", named(), "to equal", named("big")], {}, "WaitingForQuotaOrTopology"),
        (["with quota reserved", *TWO, "Expected", named(), "to equal", named("small")], {}, None),
        (["Job should be running", f"  message: {PREEMPTED}", *FALSE], {}, "EvictedOrBlocked"),
        (["Job should be running", f"  message: {PREEMPTED}", *FALSE], {"name": "resumes a preempted Job"}, None),
        (
            ["should finish", *workload("a", ("Admitted", "True", "It is so")), f"        old: {PREEMPTED}", *FALSE],
            {},
            None,
        ),
        (
            [*UNSCHEDULABLE, "Expected", "    <v1.PodPhase>: Pending", "to equal", "    <v1.PodPhase>: Running"],
            {},
            "PodDoesNotFitANode",
        ),
        ([*UNSCHEDULABLE, "Expected", "    <v1.PodPhase>: Pending", "to equal", "    <v1.PodPhase>: Failed"], {}, None),
        (["should be admitted", *UNSCHEDULABLE, *FALSE], {}, None),
        (FALSE, {"output": [zap(601, "Event", workload=ref(WORKLOAD), note=FULL)]}, None),
        (
            ["not admitted", *FALSE],
            {"output": [zap(601, "Event", workload=ref(WORKLOAD), note=FULL)]},
            "WaitingForQuotaOrTopology",
        ),
    ],
)
def test_a_state_is_a_cause_only_if_it_explains_the_difference(tmp_path, message, more, cause):
    document = diagnose(Tree(noise=False).says(TIMEOUT, *message, **more).write(tmp_path))
    assert causes(document) == [cause or "Undetermined"]
    assert cause or document["subjects"][0]["leads"]


def test_a_state_with_no_comparison_is_not_certain(tmp_path):
    (found,) = diagnose(Tree(noise=False).says(TIMEOUT, *WAITING).write(tmp_path))["findings"]
    assert (found["cause"], found["confidence"]) == ("WaitingForQuotaOrTopology", "Medium")
