"""One `run` command."""

import asyncio
import logging
import time
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime
from functools import partial

import msgspec

from cpbatch.errors import RunFolderError
from cpbatch.pool.cache import place_marks
from cpbatch.pool.lanes import Job, Lane, Provider, Stop
from cpbatch.pool.pool import Pool
from cpbatch.records import CLAUDE, Call, Record, Status
from cpbatch.runner.loop import block_on
from cpbatch.runner.options import Options
from cpbatch.runner.prepare import Prepared, prepare
from cpbatch.runner.services import Services
from cpbatch.runner.tracker import Tracker
from cpbatch.runner.work import Work
from cpbatch.store.folder import RunFolder
from cpbatch.store.journal import Journal
from cpbatch.store.progress import Progress
from cpbatch.task.load import Task
from cpbatch.units import count

log = logging.getLogger(__name__)

Watch = Callable[[Progress], None]
_SAVE_EVERY = 0.5


@dataclass
class Outcome:
    folder: RunFolder
    stops: list[Stop]
    errors: int
    """How many of the calls that this command was asked for are in `error`."""


@dataclass
class Preview:
    prepared: Prepared
    counts: dict[Status, int]
    to_make: int
    first: Call


def preview(task: Task, options: Options) -> Preview:
    """What a run would do. Needs no login, and leaves the run folder as it is."""
    with Services(options, task) as services:
        prepared = prepare(task, options, services, needs_cli=False)
    plan = prepared.plan
    with Journal(prepared.folder.journal_path) as journal:
        work = Work(plan, journal, prepared.chosen, options)
    return Preview(prepared, work.counts, work.total, plan.call(plan.items[prepared.chosen[0]], 0))


def execute(task: Task, options: Options, watch: Watch = lambda _: None) -> Outcome:
    with Services(options, task) as services:
        prepared = prepare(task, options, services)
        with prepared.folder.lock(), Journal(prepared.folder.journal_path) as journal:
            return _Session(prepared, options, services, journal, watch).run()


class _Session:
    def __init__(
        self, prepared: Prepared, options: Options, services: Services, journal: Journal, watch: Watch
    ) -> None:
        self._prepared, self._options, self._services = prepared, options, services
        self._folder, self._plan, self._journal, self._watch = prepared.folder, prepared.plan, journal, watch
        self._work = Work(self._plan, journal, prepared.chosen, options)
        self._pool = Pool(options.limits, journal.spend)
        earlier = self._folder.progress() or Progress()
        self._progress = Progress(
            counts=self._work.counts,
            left=self._work.total,
            spend=msgspec.structs.replace(journal.spend),
            rehearsal=options.offline,
            cache_hit_rate=earlier.cache_hit_rate,
            windows=earlier.windows,
            waits=earlier.waits,
        )
        self._tracker = Tracker(self._progress, options.limits)
        self._saved = 0.0

    def run(self) -> Outcome:
        providers = self._open_lanes()
        try:
            self._folder.save_plan(self._prepared.manifest, self._plan.layout, self._plan.items)
            self._journal.open_for_writing()
            self._save()
        except OSError as error:
            raise RunFolderError(f"cannot write here: {error.strerror}", self._folder.path) from None
        stops = []
        if providers:
            log.info(f"{self._folder.path}: {self._progress.done:,} done, {count(self._work.total, 'call')} to make.")
            stops = block_on(self._call(providers), self._interrupt)
        self._finish(stops)
        return Outcome(self._folder, stops, self._errors())

    def _open_lanes(self) -> list[Provider]:
        variants = {
            index: variant for index, variant in enumerate(self._plan.layout.variants) if self._work.calls(index)
        }
        for index, variant in variants.items():
            self._services.check(variant, self._prepared.written_models[index])
        providers = self._services.providers(variants.values())
        for index, variant in variants.items():
            self._pool.lanes.append(Lane(providers[variant.provider], variant.model, self._jobs(index)))
        if self._options.billing == "subscription":
            self._recall_quota()
        return list(providers.values())

    def _recall_quota(self) -> None:
        """Overage shows only after a paid call, so a restart must not ask again."""
        lanes = [lane for lane in self._pool.lanes if lane.provider.name == CLAUDE]
        for record in self._journal.last_words_on_quota():
            if record.quota and record.finished_at:
                for lane in lanes:
                    self._pool.heed(lane, record.quota, datetime.fromisoformat(record.finished_at).timestamp())

    def _jobs(self, variant: int) -> Iterator[Job]:
        for order, index, repeat in self._work.of(variant):
            yield Job(
                order,
                call=partial(self._render, index, variant),
                store=partial(self._store_answer, index, variant, repeat),
                settle=partial(self._settle, index, variant, repeat),
            )

    def _render(self, index: int, variant: int) -> Call:
        call = msgspec.structs.replace(self._plan.call(self._plan.items[index], variant), timeout=self._options.timeout)
        if self._plan.task.spec.cache == "off":
            return call
        rounds = self._work.calls(variant) / self._work.items_with_calls[variant]
        round_seconds = sum(self._work.items_with_calls) * self._tracker.latency / self._options.jobs
        marks = place_marks(call, self._plan.shared(variant, call), rounds, round_seconds)
        return msgspec.structs.replace(call, cache=marks)

    def _store_answer(self, index: int, variant: int, repeat: int, record: Record) -> None:
        item = self._plan.items[index]
        record.key, record.item, record.repeat = item.key(variant, repeat), item.id, repeat
        record.variant = self._plan.layout.variants[variant].name
        self._store(record)

    def _store(self, record: Record) -> None:
        self._journal.append(record)
        self._tracker.attempted(record)

    async def _settle(self, index: int, variant: int, repeat: int, record: Record) -> None:
        self._tracker.finished()

    async def _call(self, providers: list[Provider]) -> list[Stop]:
        try:
            return await self._pool.run(self._tick)
        finally:
            await asyncio.gather(*(provider.backend.release() for provider in providers))

    async def _tick(self) -> None:
        self._tracker.update(self._pool.waiting_for())
        self._watch(self._progress)
        if time.monotonic() - self._saved >= _SAVE_EVERY:
            self._save()
            await asyncio.to_thread(self._journal.sync)

    def _save(self) -> None:
        self._saved = time.monotonic()
        self._progress.journal_size, self._progress.updated_at = self._journal.size, time.time()
        self._folder.save_progress(self._progress)

    def _interrupt(self, at_once: bool) -> None:
        if not at_once:
            log.warning("Finishing the calls in flight. Press Ctrl-C again to end them.")
        self._pool.stop(Stop("interrupted", "interrupted"), at_once=at_once)

    def _finish(self, stops: list[Stop]) -> None:
        self._tracker.update(None)
        self._tracker.warn_of_unread_cache()
        progress = self._progress
        progress.state = "stopped" if stops or progress.counts["pending"] else "finished"
        if progress.state == "stopped":
            progress.reason = "; ".join(stop.reason for stop in stops) or "only a part of the task was asked for"
        progress.finish_at = progress.forecast = None
        self._watch(progress)
        with suppress(OSError):  # a full disk has stopped the run already, and this file is only derived
            self._save()

    def _errors(self) -> int:
        layout, items = self._plan.layout, self._plan.items
        return sum(
            self._journal.status(items[index].key(variant, repeat)) == "error"
            for index in (self._prepared.chosen if self._progress.counts["error"] else ())
            for variant in range(len(layout.variants))
            for repeat in range(1, layout.repeats + 1)
        )
