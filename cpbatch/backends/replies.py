"""JSON that another program wrote."""

import json
import re
from contextlib import suppress
from typing import Any

import msgspec


def parse_reply(data: bytes) -> Any:
    """None if it is not JSON."""
    with suppress(ValueError, RecursionError):
        return msgspec.json.decode(data)
    with suppress(ValueError, RecursionError):  # JavaScript can hold half of a surrogate pair, which UTF-8 cannot
        whole = json.dumps(json.loads(data.decode(errors="replace")), ensure_ascii=False)
        return msgspec.json.decode(re.sub("[\ud800-\udfff]", "\ufffd", whole))
    return None
