"""An integration suite's own etcd and apiserver did not come up."""

from collections.abc import Iterator

from kueuebench.diagnose.case import Case
from kueuebench.diagnose.logs.signatures import signature
from kueuebench.diagnose.rules.registry import Cause, Hit, cite
from kueuebench.diagnose.suite.values import shortened

CAUSE = Cause(
    "EnvtestDidNotStart",
    "If a program is missing, check KUBEBUILDER_ASSETS. Otherwise look at the host's load and free ports.",
)
NOT_STARTED = signature(
    r"unable to start control plane itself|timeout waiting for process \S+ to start|unable to install (CRDs|webhooks)"
    r"|default namespace didn.t register within deadline|unable to provision admin user"
)
NO_BINARY = signature(r"unable to start control plane itself.*(executable file not found|no such file or directory)")


@CAUSE.in_logs
def not_started(case: Case) -> Iterator[Hit]:
    if said := case.said(NOT_STARTED):
        yield Hit(88, f"envtest did not start: {shortened(said[0].text, 200)}", cite(said[:1], NOT_STARTED))
