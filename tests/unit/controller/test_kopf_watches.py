"""News of an object that arrives out of order. The usual order is tested with real kopf, in test_schedules.py."""

import pytest

from kueuebench.controller.kopf_watches import KindWatch

RUN = {"metadata": {"uid": "1"}}


class Known(set):
    def changed(self, obj):
        self.add(obj["metadata"]["uid"])

    def deleted(self, uid):
        self.remove(uid)


@pytest.mark.parametrize(
    ("news", "exists"),
    [
        (["ADDED", "DELETED", "our reply"], False),
        (["our reply", "an empty list"], False),
        (["ADDED", "an empty list", "MODIFIED"], False),
        (["ADDED", "an empty list", "DELETED"], False),
        (["our reply", "an empty list", "ADDED"], True),
    ],
)
async def test_late_news_neither_revives_an_object_nor_hides_one(news, exists):
    watch, known = KindWatch("benchmarkruns"), Known()
    watch.subscribe(known)
    for each in news:
        if each == "our reply":
            watch.created(RUN)
        elif each == "an empty list":
            watch.on_page({"items": [], "metadata": {}}, is_first=True)
        else:
            await watch.on_event({"type": each, "object": RUN})
    assert bool(known) == exists
