"""Measures one attempt at a step: scrape, send, watch until every Job has ended, scrape again."""

import asyncio
import re
from contextlib import suppress

from kueuebench.analysis import telemetry as gauges
from kueuebench.api import units
from kueuebench.api.log import SECOND, Event, Sample
from kueuebench.api.plan import Step
from kueuebench.api.policy import Policy
from kueuebench.api.record import WARM_UP, Attempt
from kueuebench.engine import watchdog
from kueuebench.engine.bare import BareDriver
from kueuebench.engine.halt import TICK_SECONDS, Halt, RunEndedError
from kueuebench.engine.journal import Journal
from kueuebench.engine.scraper import Scraper
from kueuebench.engine.services import Bench
from kueuebench.engine.submitter import Submitter
from kueuebench.kube import clock
from kueuebench.record.tracker import Tracker
from kueuebench.scenarios.manifests import Manifests, Owner

# After the last Job has ended, how long its Workload and pods may take to say so too.
SETTLE_MICROSECONDS = 10 * SECOND
KEEP_MARGIN_SECONDS = 600
PODS_READY_BY_DEFAULT = (0, 19)


class Measurement:
    def __init__(self, bench: Bench, step: Step, attempt: Attempt, journal: Journal) -> None:
        record, self._settings = bench.record, bench.services.settings()
        self.tracker = Tracker(record.uid, journal.event, bare=step.bare)
        self._bench = bench
        self._step = step
        self._attempt = attempt
        self._journal = journal
        self._scraper = Scraper(
            bench.services.telemetry,
            {record.queues.local_queues[name] for name in step.local_queues},
            self._scraped,
            scheduler=step.scenario_type.scrapes_scheduler,
        )
        keep = round(units.seconds(record.spec.timeout or "0s")) + KEEP_MARGIN_SECONDS
        manifests = Manifests(Owner(record.name, record.uid), step, attempt.attempt, keep)
        self._submitter = Submitter(bench.runner, bench.kueue, record, step, manifests, self.tracker)
        self._driver: BareDriver | None = None

    def _scraped(self, samples: list[Sample]) -> None:
        self._journal.samples(samples)
        self._bench.brake.scraped(samples)

    def _gap(self, event: Event) -> None:
        self._journal.event(event)
        self._bench.services.on_gap(event)

    def _make_driver(self) -> BareDriver:
        record = self._bench.record
        pods_ready = self._settings.kueue.wait_for_pods_ready
        if pods_ready is None:
            version = tuple(map(int, re.findall(r"\d+", record.environment.kueue_version or "")[:2]))
            pods_ready = not version or version >= PODS_READY_BY_DEFAULT
        return BareDriver(
            self._bench.runner,
            self._bench.kueue.path("workloads", record.namespace),
            self._step,
            lambda delay: self._journal.gauge(clock.now(), gauges.REACTION, delay / SECOND),
            pods_ready=pods_ready,
        )

    async def run(self, halt: Halt) -> None:
        bench, recorder = self._bench, self._bench.recorder
        has_direct_arm = any(other.direct and other.scenario == self._step.scenario for other in bench.record.steps)
        if not has_direct_arm and self._attempt.attempt != WARM_UP:
            await halt.during(self._scraper.quiet(units.seconds(self._settings.quiet_period)))
        await halt.during(self._scraper.boundary("before"))
        bench.brake.check_kueue()
        await halt.also(recorder.check).until(lambda: recorder.is_open)
        environment = bench.record.environment
        environment.kueue_version = environment.kueue_version or self._scraper.kueue_version
        self._driver = self._make_driver() if self._step.bare else None
        recorder.tracker, recorder.on_gap = self.tracker, self._gap
        recorder.on_workload = self._driver.changed if self._driver else None
        self._attempt.started_at = self.tracker.last_progress = clock.now()
        sending = asyncio.create_task(self._submitter.run())
        helpers = [
            sending,
            asyncio.create_task(self._scraper.throughout(units.seconds(self._settings.scrape_interval))),
            asyncio.create_task(
                watchdog.watch_for_rejected_pods(bench.runner, bench.record.namespace, self._step, self.tracker)
            ),
        ]
        try:
            await self._supervise(halt, helpers)
        finally:
            for helper in helpers:
                helper.cancel()
            await asyncio.gather(*helpers, return_exceptions=True)
            await self._submitter.stop()
            self._attempt.ended_at = clock.now()
            self.tracker.close()
            recorder.on_gap = recorder.on_workload = None
            if self._driver:
                await self._driver.stop()

    async def last_scrape(self, halt: Halt, patience: float | None = None) -> None:
        with suppress(TimeoutError):
            await halt.during(asyncio.wait_for(self._scraper.boundary("after"), patience))

    def _is_over(self) -> bool:
        tracker = self.tracker
        if tracker.ended < self._step.jobs:
            return False
        jobs, bare, now = tracker.jobs.values(), self._step.bare, clock.now()
        if now - tracker.last_progress <= SETTLE_MICROSECONDS:
            return all(job.is_settled(bare=bare) for job in jobs)
        for resource in sorted({resource for job in jobs if (resource := job.unheard(bare=bare))}):
            self._gap(Event("watch_gap", now, reason="Silent", message=resource))
        return True

    async def _supervise(self, halt: Halt, helpers: list[asyncio.Task[None]]) -> None:
        """Its own timer is also the measure of how late the event loop, and so any timestamp, can be."""
        worst_lag, noted_at = 0, 0
        while True:
            expected = clock.now() + round(TICK_SECONDS * SECOND)
            await asyncio.sleep(TICK_SECONDS)
            now = clock.now()
            worst_lag = max(worst_lag, now - expected)
            self._bench.recorder.check()
            over = helpers[0].done() and self._is_over()
            if over or now - noted_at >= SECOND:
                self._each_second(now, worst_lag)
                worst_lag, noted_at = 0, now
            if failure := self._submitter.failure or (self._driver and self._driver.error):
                raise failure
            self._check_others()
            self._bench.brake.check_kueue()
            for helper in helpers:
                if helper.done():
                    helper.result()
            if over:
                return
            halt.check()

    def _each_second(self, now: int, lag: int) -> None:
        bench, journal = self._bench, self._journal
        holding, waiting = bench.outlook.count()
        journal.gauge(now, gauges.LAG, lag / SECOND)
        journal.gauge(now, gauges.WATCH_DELAY, max(self.tracker.watch_delay, bench.recorder.down_for(now)) / SECOND)
        journal.gauge(now, gauges.OTHERS_HOLDING, holding)
        journal.gauge(now, gauges.OTHERS_WAITING, waiting)
        if bench.services.telemetry.has_several_apiservers:
            journal.gauge(now, gauges.SEVERAL_APISERVERS, 1)
        self.tracker.watch_delay = 0
        bench.services.on_lag(lag / SECOND)
        bench.services.neighbours.check()
        self._bench.brake.check(bench.runner.counters.throttled, now)
        policy = bench.record.spec.policy or Policy()
        watchdog.check_containers(self._step, self.tracker, now)
        watchdog.check_progress(self._step, self.tracker, policy.stall_timeout, self._submitter.next_due)

    def _check_others(self) -> None:
        bench = self._bench
        if self._settings.limits_for(bench.record.namespace).preempt_others:
            return
        if any(uid in self.tracker.job_of_workload for uid in bench.outlook.preemptors):
            raise RunEndedError(
                "PreemptedOthers",
                f"{self._step.title}: a Job of this run preempted a Workload that is not its own, so the run stopped; "
                "use a queue that only benchmarks use (manifests/tenant ships one)",
            )
