"""The plain data that passes between layers: Item, Variant, Call, Record and Grade."""

import hashlib
import json
from typing import Any, Literal, get_args

from msgspec import Struct

FORMAT = 1
"""The version of the run folder's files and of the keys in them."""

CLAUDE = "claude"
"""The provider of every model that is reached through the CLI."""

Status = Literal["ok", "invalid", "refused", "truncated", "error", "pending"]
STATUSES: tuple[Status, ...] = get_args(Status)

Fault = Literal[
    "transient",  # 5xx, a time-out, a lost connection, a cut stream: try again
    "throttle",  # a brief 429: try again, with fewer calls in flight
    "limit",  # a plan window is full: wait for its reset
    "login",  # no call can succeed until the user signs in
    "model",  # this model does not exist for this account
    "billing",  # going on would fail, or bill the wrong account
    "call",  # this request will fail the same way each time
]


def digest(*parts: object) -> str:
    """A stable 96-bit hash of JSON values."""
    return hashlib.sha256(json.dumps(parts).encode()).hexdigest()[:24]


class Item(Struct, gc=False, omit_defaults=True):
    """One row of the task."""

    id: str
    row: dict[str, Any]
    category: str | None = None
    expect: list[dict[str, Any]] = []
    requests: list[str] = []
    """Per variant: the hash of the request, and its ordinal among identical requests."""

    def key(self, variant: int, repeat: int) -> str:
        return f"{self.requests[variant]}.{repeat}"


class Variant(Struct, omit_defaults=True):
    """One column of the comparison: a model, and the templates that it is asked with."""

    name: str
    model: str
    provider: str = CLAUDE
    effort: str | None = None
    system: str | None = None
    prompt: str | None = None
    max_tokens: int | None = None


class Cache(Struct, frozen=True):
    """Where a call asks for prompt caching. The default is nowhere."""

    split: int = 0
    """Mark the prompt after this many characters."""
    whole: Literal["5m", "1h"] | None = None
    """Also mark the system prompt and the whole turn, for this long."""


class Call(Struct, frozen=True):
    """One fully rendered request."""

    model: str
    prompt: str
    system: str = ""
    provider: str = CLAUDE
    effort: str | None = None
    schema: str | None = None
    max_tokens: int | None = None
    cache: Cache = Cache()
    timeout: float = 600

    def identity(self, address: str) -> str:
        """A hash of all that shapes the answer. Changing it makes every stored answer look missing."""
        return digest(FORMAT, self.provider, address, self.model, self.effort, self.system, self.prompt, self.schema)


class Usage(Struct, gc=False):
    input_tokens: int = 0
    output_tokens: int = 0
    cache_read_input_tokens: int = 0
    cache_creation_input_tokens: int = 0


class Window(Struct, gc=False):
    used: float
    """From 0 to 1."""
    resets_at: float | None = None


class Quota(Struct, gc=False, omit_defaults=True):
    """What a reply said about the plan."""

    windows: dict[str, Window] = {}
    claim: str | None = None
    """The window that `resets_at` belongs to."""
    resets_at: float | None = None
    overage: bool = False


class Record(Struct, gc=False, omit_defaults=True, kw_only=True):
    """What one attempt gave: one line of the journal. An attempt that says nothing about its call is `pending`."""

    key: str = ""
    item: str | None = None
    variant: str | None = None
    repeat: int | None = None
    status: Status
    error: str | None = None
    text: str | None = None
    output: Any = None
    model: str | None = None
    stop_reason: str | None = None
    usage: Usage | None = None
    cost_usd: float | None = None
    latency_ms: int | None = None
    turns: int | None = None
    cli_version: str | None = None
    finished_at: str | None = None
    max_tokens: int | None = None
    fault: Fault | None = None
    retry_after: float | None = None
    quota: Quota | None = None
    previous: Status = "pending"
    """The call's status before this attempt, so that counts can be carried forward from any line."""
    grading: bool = False
    """Made to grade another call's answer."""


def supersedes(new: Status, old: Status) -> bool:
    """Whether a later attempt becomes the one that counts. A failure never hides an answer."""
    return new != "pending" and (new != "error" or old in ("error", "pending"))


class Grade(Struct, gc=False, omit_defaults=True):
    """The verdict on one stored answer."""

    slot: int
    """The call's position in the plan."""
    record: int
    """Where the graded record starts in the journal."""
    grade: Literal["pass", "fail"] | None = None
    reason: str | None = None
    measures: dict[str, float] | None = None
    broken: bool = False
    """A check could not do its job."""
    waiting: bool = False
    """It is broken only for want of a grading call."""
    unmeasured: bool = False
    """The measure function could not do its job."""
