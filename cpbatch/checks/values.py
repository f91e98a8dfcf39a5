"""Values as users type them."""

import json


class Cell(str):
    """Text from a source with no types, such as a table: it may stand for the number or boolean that it spells."""

    __slots__ = ()


def as_text(value: object) -> str:
    if isinstance(value, str):
        return value
    return "" if value is None else json.dumps(value, ensure_ascii=False, default=str)
