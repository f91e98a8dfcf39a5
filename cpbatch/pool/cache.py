"""Where a call's cache marks go: wherever the input costs least, at list prices."""

from cpbatch.records import Cache, Call
from cpbatch.task.plan import Shared

_READ = 0.1
_WRITE = {"5m": 1.25, "1h": 2.0}
_SMALLEST_PREFIX = 300  # tokens; the API caches nothing under 512, and these counts are estimates
_CLI_TOKENS = 250  # what the CLI adds after the prompt, which only its own marks can cover


def place_marks(call: Call, shared: Shared, rounds: float, round_seconds: float) -> Cache:
    """`rounds` is how often this prompt will be sent, and `round_seconds` how long it is between two times."""
    if call.case:  # each turn reads the one before it
        return Cache(whole="5m")
    split = _split(call.prompt, shared)
    head = _tokens(call.system) + _tokens(call.schema or "")
    total = head + _tokens(call.prompt) + _CLI_TOKENS
    common = head + _tokens(call.prompt[:split]) if shared.items > 1 else 0
    if common < _SMALLEST_PREFIX:
        split = common = 0
    own = total - common

    # Only the CLI's marks can write an entry that ends with the system prompt, but any later mark reads it.
    costs = {Cache(split): rounds * (_READ * common + own if split else total)}
    if common and not split and shared.warm and (first_line := _first_line(call.prompt)):
        costs[Cache(first_line)] = rounds * (
            _READ * common + own + (_WRITE["5m"] - 1) * _tokens(call.prompt[:first_line])
        )
    for whole, in_time in (("5m", round_seconds < 150), ("1h", round_seconds < 3600)):  # 5m has room to slow down
        first = _READ * common + _WRITE[whole] * own
        costs[Cache(split, whole)] = first + (rounds - 1) * (_READ * total if in_time else first)  # type: ignore[arg-type]
    return min(costs, key=costs.__getitem__)


def _split(prompt: str, shared: Shared) -> int:
    """The last line end in the shared text that leaves something on both sides: the API rejects a blank block."""
    split = prompt.rfind("\n", 0, min(len(shared.prefix), len(prompt.rstrip()))) + 1
    return split if shared.items > 1 and prompt[:split].strip() else 0


def _first_line(prompt: str) -> int:
    return prompt.find("\n", len(prompt) - len(prompt.lstrip()), len(prompt.rstrip())) + 1


def _tokens(text: str) -> float:
    return len(text.encode()) / 4
