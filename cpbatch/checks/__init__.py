"""The checks that grade an answer: one small class each, built from a mapping with a `type`."""

from typing import Any

from cpbatch.checks.base import Check
from cpbatch.checks.code import Python
from cpbatch.checks.judge import Judge
from cpbatch.checks.structured import JsonPath
from cpbatch.checks.text import Contains, Equals, NotContains, Number, Regex, RegexAll

CHECKS: dict[str, type[Check]] = {
    "equals": Equals,
    "contains": Contains,
    "not_contains": NotContains,
    "regex": Regex,
    "regex_all": RegexAll,
    "json_path": JsonPath,
    "number": Number,
    "python": Python,
    "judge": Judge,
}


def build(spec: dict[str, Any]) -> Check:
    settings = spec.copy()
    return CHECKS[settings.pop("type")](**settings)
