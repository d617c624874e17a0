"""The apiserver, or etcd behind it, stopped answering for a while."""

from collections.abc import Iterator

from kueuebench.diagnose.case import Case
from kueuebench.diagnose.logs import lines
from kueuebench.diagnose.logs.signatures import signature
from kueuebench.diagnose.rules.registry import LEAD, Cause, Hit, cite, cite_facts
from kueuebench.diagnose.run_case import RunCase

CAUSE = Cause(
    "ApiServerStall",
    "Look at the CPU and disk of the control plane's host. Run fewer tests at once, or give etcd a faster disk.",
    run_advice="Check the health and load of the apiserver and etcd, then apply the run again",
    shown_by="etcd",
)
LOST = signature(
    r"http2: client connection lost|etcdserver: request timed out|http: Handler timeout"
    r"|unable to return a response in the time allotted",
    "kueue",
    "apiserver",
    "controller-manager",
    "scheduler",
    "kubelet",
    anywhere=True,
)
# etcd says this of anything over 100 ms, which a healthy CI host does all the time. Only whole seconds are kept.
SLOW = signature(r'apply request took too long.*?took"?[:=] ?"((\d+m)?[\d.]+s)"', "etcd", anywhere=True)
CAUSE.when_said(LOST, 84, "The test's request got no answer from the apiserver.")


@CAUSE.in_logs
def stalled(case: Case) -> Iterator[Hit]:
    if lost := [entry for entry in case.logged(LOST) if case.during_wait(entry)]:
        yield Hit(66, f"Requests to the apiserver got no answer, first {lost[0].when}.", cite(lost, LOST))
    slow = {e: lines.seconds(found[1]) for e in case.logged(SLOW) if (found := SLOW.pattern.search(e.text))}
    if slow := {entry: took for entry, took in slow.items() if case.during_wait(entry)}:
        worst = max(slow, key=lambda entry: slow[entry])
        score = 63 if sum(slow.values()) >= min(5, case.wait / 4) else LEAD
        yield Hit(score, f"etcd took {slow[worst]:.1f} s over one request {worst.when}.", cite([worst], SLOW))
    if said := case.said(SLOW):
        yield Hit(76, "etcd took seconds over a request.", cite(said[:1], SLOW))


@CAUSE.in_run
def in_run(run: RunCase) -> Iterator[Hit]:
    if lost := run.of("Ending", saying=LOST):
        yield Hit(85, "The apiserver or etcd did not answer the run's request in time.", cite_facts(lost))
