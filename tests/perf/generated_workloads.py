"""The operator, with one namespace's Workloads generated inside its transport. All other requests go to the cluster.

No apiserver on a small machine takes a million objects. This answers for them as the apiserver and Kueue would, and
admits each Workload only when 10,000 more have been sent. Its own memory counts as the operator's.
"""

import asyncio
import sys
import time
import uuid
from collections import deque
from functools import lru_cache
from itertools import islice

import orjson

from kueuebench.api.names import run_prefix
from kueuebench.cli.main import main
from kueuebench.kube.http import HttpTransport

IN_FLIGHT = 10_000
COLLECTION = "/apis/kueue.x-k8s.io/v1beta2/namespaces/platform/workloads"


@lru_cache(maxsize=2)
def _timestamp(second):
    return time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime(second))


def now():
    return _timestamp(int(time.time()))


def uid(name):
    return str(uuid.uuid5(uuid.NAMESPACE_URL, name))


def condition(kind):
    return {"type": kind, "status": "True", "reason": kind, "message": kind, "lastTransitionTime": now()}


class Reply:
    status = 200

    def __init__(self, document):
        self._body = orjson.dumps(document)

    def header(self, name):
        return None

    async def read(self):
        await asyncio.sleep(0)
        return self._body

    async def chunks(self):
        yield await self.read()

    def close(self):
        pass


class Stream(Reply):
    def __init__(self):
        self._lines = []
        self._arrived = asyncio.Event()

    def deliver(self, kind, obj):
        self._lines.append(orjson.dumps({"type": kind, "object": obj}) + b"\n")
        self._arrived.set()

    async def chunks(self):
        while await self._arrived.wait():
            self._arrived.clear()
            chunk, self._lines = b"".join(self._lines), []
            yield chunk


class Lives:
    """What the recorder meets: each Workload is created, admitted, and finished by the recorder's own patch."""

    def __init__(self, count):
        self.stream = None
        self._unsent = count
        self._version = 0
        self._waiting = deque()
        self._sent = None

    def _deliver(self, kind, name, status):
        """The Workloads of a step differ only in their names."""
        self._version += 1
        metadata = self._sent["metadata"] | {
            "name": name,
            "namespace": "platform",
            "uid": uid(name),
            "resourceVersion": str(self._version),
            "creationTimestamp": now(),
            "managedFields": [{"manager": "kueue", "operation": "Update", "time": now()}],
        }
        obj = self._sent | {"metadata": metadata, "status": status}
        self.stream.deliver(kind, obj)
        return obj

    def _admission(self):
        (pod_set,) = self._sent["spec"]["podSets"]
        usage = pod_set["template"]["spec"]["containers"][0]["resources"]["requests"]
        assigned = {"name": "main", "count": 1, "flavors": dict.fromkeys(usage, "default"), "resourceUsage": usage}
        return {"clusterQueue": "platform", "podSetAssignments": [assigned]}

    def _admit_next(self):
        status = {"admission": self._admission(), "conditions": [condition("QuotaReserved"), condition("Admitted")]}
        self._deliver("MODIFIED", self._waiting.popleft(), status)

    def create(self, obj):
        self._sent = obj
        self._unsent -= 1
        self._waiting.append(obj["metadata"]["name"])
        created = self._deliver("ADDED", obj["metadata"]["name"], {})
        if len(self._waiting) > IN_FLIGHT:
            self._admit_next()
        return created

    def patch(self, name, patch):
        if not self._unsent and self._waiting:
            self._admit_next()
        return self._deliver("MODIFIED", name, {"admission": self._admission()} | patch["status"])


class Remains:
    """What clean-up meets in the controller's process, whose preflight has shown the run's uid."""

    def __init__(self, count, run_uid):
        self._exists = bytearray(b"\1" * count)
        self._owners = [{"uid": run_uid}]
        self._prefix = f"{run_prefix(run_uid)}-0-1"

    def _numbers(self, start):
        while (start := self._exists.find(1, start)) >= 0:
            yield start
            start += 1

    def page(self, params):
        numbers = list(islice(self._numbers(int(params.get("continue", 0))), int(params["limit"])))
        items = []
        for number in numbers:
            name = f"{self._prefix}-{number}"
            metadata = {"name": name, "uid": uid(name), "creationTimestamp": now(), "ownerReferences": self._owners}
            items.append({"metadata": metadata})
        more = {"continue": str(numbers[-1] + 1)} if numbers else {}
        return {"metadata": {"resourceVersion": "1"} | more, "items": items}

    def delete(self, name):
        self._exists[int(name.rpartition("-")[2])] = 0
        return {}


class Generator:
    def __init__(self, count):
        self._count = count
        self._lives = Lives(count)
        self._remains = None

    def answer(self, method, name, params, headers, body):
        """None for a request that the real apiserver should get."""
        if "dryRun" in params:
            self._remains = Remains(self._count, orjson.loads(body)["metadata"]["ownerReferences"][0]["uid"])
            return None
        if method == "POST":
            return Reply(self._lives.create(orjson.loads(body)))
        if method == "PATCH":
            return Reply(self._lives.patch(name, orjson.loads(body)))
        if method == "DELETE":
            return Reply(self._remains.delete(name))
        if "watch" in params:
            self._lives.stream = Stream()
            return self._lives.stream
        if "PartialObjectMetadataList" in dict(headers)["Accept"]:
            return Reply(self._remains.page(params))
        return None


if __name__ == "__main__":
    generator, send = Generator(int(sys.argv.pop(1))), HttpTransport.send

    async def send_or_generate(transport, method, path, params, headers, body, *, idle_timeout):
        reply = None
        if path.startswith(COLLECTION):
            name = path.removeprefix(COLLECTION).strip("/").removesuffix("/status")
            reply = generator.answer(method, name, params or {}, headers, body)
        return reply or await send(transport, method, path, params, headers, body, idle_timeout=idle_timeout)

    HttpTransport.send = send_or_generate
    main()
