"""Formatting only: each number here was worked out in `analysis`."""

import re

REHEARSAL = "Rehearsal: these are placeholder answers from a stand-in API. No model was asked."

_CONTROLS = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u2028\u2029\u202a-\u202e\u2066-\u2069]")


def printable(text: str) -> str:
    """Text that cannot move a terminal's cursor, recolour it or reverse it."""
    return _CONTROLS.sub(lambda found: found[0].encode("unicode_escape").decode(), text)
