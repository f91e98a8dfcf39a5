"""The backends of one run. Nothing is started until it is needed: grading a finished run takes no CLI."""

import logging
import os
from collections.abc import Iterable
from contextlib import ExitStack
from functools import cached_property, partial

from cpbatch.backends.children import Children
from cpbatch.backends.claude.backend import ClaudeBackend
from cpbatch.backends.claude.environment import Login
from cpbatch.backends.claude.locate import Binary, locate
from cpbatch.backends.claude.proof import Probe, Prover
from cpbatch.backends.standin import StandIn, rehearse
from cpbatch.errors import InputError
from cpbatch.pool.lanes import Provider
from cpbatch.records import CLAUDE, Variant
from cpbatch.runner.loop import block_on
from cpbatch.runner.options import Options
from cpbatch.task.load import Task

log = logging.getLogger(__name__)

_WARM_AT_LEAST = 12


class Services(ExitStack):
    def __init__(self, options: Options, task: Task | None = None) -> None:
        super().__init__()
        self._options = options
        self._task = task

    @cached_property
    def children(self) -> Children:
        return self.enter_context(Children())

    @cached_property
    def prover(self) -> Prover:
        return Prover(Binary.at(locate(self._options.claude)), self.children)

    @cached_property
    def login(self) -> Login:
        if not self._options.offline:
            return Login.inherit(os.environ, self._options.billing)
        schemas = [self._task.schema] if self._task and self._task.schema else []
        server = self.enter_context(StandIn(partial(rehearse, known=schemas)))
        return Login.dummy(os.environ, self.children.folder(), server.url)

    def address(self, provider: str) -> str:
        return "rehearsal" if self._options.offline else self.login.address

    def probe(self, model: str, effort: str | None) -> Probe:
        schema = self._task.schema.text if self._task and self._task.schema else None
        return block_on(self.prover.probe(model, effort, schema))

    def check(self, variant: Variant, written: str) -> None:
        """Refuse a variant whose results would not be what their label says, or whose cost cannot be capped."""
        probe = self.probe(written, variant.effort)
        if probe.model != variant.model:
            log.warning(
                f"{written!r} now means {probe.model}; this run keeps {variant.model}. "
                f"For the new one, pass -m {probe.model} or another --out."
            )
            probe = self.probe(variant.model, variant.effort)
        if variant.effort and probe.effort != variant.effort:
            instead = f"would run it at {probe.effort!r}" if probe.effort else "would ignore it"
            raise InputError(f"{variant.model} has no effort {variant.effort!r}: the CLI {instead}", variant.name)
        if self._options.max_cost is not None and not probe.priced:
            raise InputError(f"{variant.model} has no known price, so --max-cost cannot hold", variant.name)

    def providers(self, variants: Iterable[Variant]) -> dict[str, Provider]:
        """For the variants that have calls to make."""
        options, lanes = self._options, len(list(variants))
        if not lanes:
            return {}
        if self.login.withheld:
            log.warning(
                f"Withheld from Claude Code, so that only your plan is used: {', '.join(self.login.withheld)}. "
                "--billing api lets them through."
            )
        # Each variant may come to need `jobs` processes, at about 200 MB each.
        keep_warm = 0 if options.fresh else min(options.jobs * lanes, max(2 * options.jobs, _WARM_AT_LEAST))
        backend = ClaudeBackend(self.prover, self.login, self.children, keep_warm=keep_warm)
        return {CLAUDE: Provider(CLAUDE, backend, options.jobs)}
