"""A pod's image could not be pulled."""

from collections.abc import Iterator

from kueuebench.diagnose.case import Case
from kueuebench.diagnose.logs.signatures import CONTAINER_STARTED, DELETED, REMOVED, STARTED, signature
from kueuebench.diagnose.rules.registry import Cause, Hit, cite, cite_facts
from kueuebench.diagnose.run_case import RunCase

CAUSE = Cause(
    "Image",
    "Check the image's name and tag, and load it into the cluster before the test.",
    run_advice="Check the name and tag in job.image, and that the nodes may pull from its registry",
    shown_by="kubelet",
    agrees_with=("Nodes",),
    holds_up="start",
    on_purpose=r"image ?pull|(bad|invalid|wrong|missing|non-?existent) image|pods ?ready",
)
UNPULLED = signature(r"ErrImagePull|ImagePullBackOff|ErrImageNeverPull|InvalidImageName", "kubelet")
PULLED = signature(r"Successfully pulled image", "kubelet")
CAUSE.when_said(UNPULLED, 79, "A pod's image could not be pulled.")


@CAUSE.in_logs
def unpulled(case: Case) -> Iterator[Hit]:
    for entry in case.stuck(UNPULLED, PULLED, STARTED, DELETED, REMOVED):
        # The sandbox's own start can be reported just after a pull has failed.
        if any(entry.time + 2 < e.time <= case.failed_at for e in case.about(entry.subject, CONTAINER_STARTED)):
            continue
        # Some tests name a bad image on purpose, to keep a pod from getting ready.
        yield Hit(62, f"The image of {entry.subject or 'a pod'} could not be pulled.", cite([entry], UNPULLED))


@CAUSE.in_run
def in_run(run: RunCase) -> Iterator[Hit]:
    if found := run.stuck("Pod", "Waiting", UNPULLED) + run.of("Pod", "NeverStarted", UNPULLED):
        images = ", ".join(sorted({shape.image for shape in run.step.shapes.values()}))
        yield Hit(86, f"Pods could not pull their image, {images} ({found[0].words}).", cite_facts(found))
