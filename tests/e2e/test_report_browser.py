"""The report in a real browser."""

import asyncio
import os
import subprocess
import time
from contextlib import asynccontextmanager

import aiohttp
import pytest

from kueuebench import report
from tests import debian
from tests.unit.report import runs

FLAGS = [
    *("--headless", "--disable-gpu", "--disable-quic", "--no-first-run", "--disable-background-networking"),
    *("--disable-component-update", "--disable-sync", "--remote-debugging-port=0"),
]


class Tab:
    """Just enough of the DevTools protocol."""

    def __init__(self, socket):
        self.socket = socket
        self.events = []
        self.calls = 0

    async def call(self, method, **params):
        self.calls += 1
        await self.socket.send_json({"id": self.calls, "method": method, "params": params})
        while (message := await self.socket.receive_json(timeout=60)).get("id") != self.calls:
            self.events.append(message)
        return message["result"]

    async def value(self, expression):
        answer = await self.call("Runtime.evaluate", expression=expression, returnByValue=True)
        assert "exceptionDetails" not in answer, answer
        return answer["result"].get("value")

    def seen(self, method):
        return [event["params"] for event in self.events if event.get("method") == method]

    async def open(self, path, width, *, unfolded=True):
        for domain in ("Page", "Network", "Log"):
            await self.call(f"{domain}.enable")
        await self.call(
            "Emulation.setDeviceMetricsOverride", width=width, height=900, deviceScaleFactor=1, mobile=False
        )
        await self.call("Page.navigate", url=path.as_uri())
        async with asyncio.timeout(60):
            while not await self.value("location.protocol == 'file:' && document.readyState == 'complete'"):
                await asyncio.sleep(0.05)
        if unfolded:
            await self.value("document.querySelectorAll('details').forEach(details => details.open = true)")


def start_chromium(profile):
    names = ["chromium", "chromium-browser", "google-chrome"]
    program, environment = debian.program(names, ["chromium"], "usr/lib/chromium/chromium", dependencies=True)
    # Chromium's own sandbox needs an installed helper, and does not work for root.
    unconfined = ["--no-sandbox"] if os.geteuid() == 0 or environment else []
    command = [program, *FLAGS, *unconfined, f"--user-data-dir={profile}", "about:blank"]
    return subprocess.Popen(command, env=environment, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)


def port_of(process, profile):
    announcement, deadline = profile / "DevToolsActivePort", time.monotonic() + 90
    while not (announcement.exists() and "\n" in announcement.read_text()):
        assert process.poll() is None and time.monotonic() < deadline, "chromium did not start"
        time.sleep(0.05)
    return int(announcement.read_text().split()[0])


@asynccontextmanager
async def tab_on(port):
    async with aiohttp.ClientSession() as session:
        async with session.put(f"http://127.0.0.1:{port}/json/new") as response:
            address = (await response.json())["webSocketDebuggerUrl"]
        async with session.ws_connect(address, max_msg_size=0) as socket:
            yield Tab(socket)


@pytest.fixture(scope="module")
def port(tmp_path_factory):
    profile = tmp_path_factory.mktemp("profile")
    process = start_chromium(profile)
    try:
        yield port_of(process, profile)
    finally:
        process.terminate()
        process.wait(30)


@pytest.fixture(scope="module")
def page(tmp_path_factory):
    return report.write(runs.hostile(tmp_path_factory.mktemp("run")))[0]


@pytest.mark.parametrize("width", [375, 1280])
async def test_nothing_overflows_and_the_verdict_is_on_the_first_screen(port, page, width):
    async with tab_on(port) as tab:
        await tab.open(page, width)
        assert await tab.value("innerWidth") == width
        assert await tab.value("document.documentElement.scrollWidth - document.documentElement.clientWidth") == 0
        assert await tab.value("document.querySelector('h1').innerText") == "Failed"
        assert await tab.value("document.querySelector('.reasons').getBoundingClientRect().top") < 600


@pytest.mark.parametrize("width", [375, 1280])
async def test_the_first_screen_has_the_thresholds_and_findings(port, tmp_path, monkeypatch, width):
    monkeypatch.setattr(report, "can_draw", lambda: False)
    async with tab_on(port) as tab:
        await tab.open(report.write(runs.copy(tmp_path))[0], width, unfolded=False)
        for part in ("#thresholds", "#findings article"):
            assert await tab.value(f"document.querySelector('{part}').getBoundingClientRect().bottom") < 700
        assert await tab.value("document.getElementById('checks').offsetHeight") < 80


async def test_every_chart_loads_and_nothing_else_is_asked_for(port, page):
    async with tab_on(port) as tab:
        await tab.open(page, 375)
        widths = await tab.value("[...document.images].map(image => [image.naturalWidth, image.width])")
        assert len(widths) >= 15
        assert all(natural > 900 and shown > 300 for natural, shown in widths)
        asked = {event["request"]["url"] for event in tab.seen("Network.requestWillBeSent")}
        assert {url for url in asked if not url.startswith("data:")} == {page.as_uri()}
        assert tab.seen("Log.entryAdded") == []


async def test_hostile_text_stays_text(port, page):
    async with tab_on(port) as tab:
        await tab.open(page, 1280)
        assert await tab.value("document.querySelectorAll('script, [onerror], a:not([href^=\"#\"])').length") == 0
        for section in ("verdict", "findings", "results", "checks", "setup"):
            assert runs.MARKUP in await tab.value(f"document.getElementById('{section}').innerText")
        assert runs.MARKUP in await tab.value("document.title")
