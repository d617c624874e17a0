import asyncio
import gc
from types import SimpleNamespace

from kueuebench.engine.submitter import Submitter
from kueuebench.kube.errors import ApiError
from kueuebench.record.tracker import Tracker
from kueuebench.scenarios.manifests import Manifests, Owner
from tests.unit.builders import UID, plan


async def test_creates_that_fail_together_end_the_run_once_and_leave_nothing_for_asyncio_to_log():
    logged = []
    asyncio.get_running_loop().set_exception_handler(lambda loop, context: logged.append(context["message"]))

    async def refuse(*args, **options):
        await asyncio.sleep(0)
        raise ApiError(400, "refused")

    planned = plan({"type": "control", "counts": [4]})
    (step,), tracker = planned.steps, Tracker(UID, lambda event: None)
    record = SimpleNamespace(uid=UID, namespace="team", queues=planned.queues, jobs_per_second=None)
    manifests = Manifests(Owner("run", UID), step, 1, 0)
    submitter = Submitter(SimpleNamespace(create=refuse), None, record, step, manifests, tracker)
    await submitter.run()
    assert submitter.failure.ending.reason == "CreateFailed" and tracker.ended == 4
    gc.collect()
    assert logged == []
