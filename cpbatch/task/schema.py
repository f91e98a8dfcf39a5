"""The user's JSON Schema, and the narrower form of it that the CLI and the API accept."""

import json
import re
import sys
from functools import cache
from typing import Any
from urllib.parse import unquote

import jsonschema_rs

from cpbatch.errors import InputError

# The CLI takes the schema as an argument. Windows allows 32,767 characters for them all, with quotes escaped.
MAX_BYTES = 24_000 if sys.platform == "win32" else 120_000

_MAPS = {"properties", "patternProperties", "$defs", "definitions"}
_LISTS = {"allOf", "anyOf", "oneOf"}
_SINGLES = {"items", "additionalProperties", "propertyNames", "contains", "not", "if", "then", "else"}
_PLAIN = {
    *("$ref", "type", "enum", "const", "required", "title", "description", "default", "examples", "format"),
    *("minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum", "multipleOf", "minLength", "maxLength"),
    *("pattern", "minItems", "maxItems", "uniqueItems", "minProperties", "maxProperties"),
}


class Schema:
    def __init__(self, text: str) -> None:
        self.text = text
        self.data: dict[str, Any] = json.loads(text)
        self._validator = jsonschema_rs.validator_for(self.data, offline=True, validate_formats=False)
        root = self.data
        if isinstance(root.get("$ref"), str):  # how pydantic writes a recursive model, and zod a named one
            root = self.resolve(root["$ref"]) | {key: value for key, value in root.items() if key != "$ref"}
        is_object = root.get("type", "object" if "properties" in root else None) == "object"
        self._wrapped = not is_object or bool(_LISTS & root.keys())
        if self._wrapped:
            inner = _narrow(self.data, "#/properties/value")
            self.sent = {"type": "object", "properties": {"value": inner}, "required": ["value"]}
        else:
            self.sent = _narrow(root, "#") | {"type": "object"}
        self.sent_text = json.dumps(self.sent, ensure_ascii=False, separators=(",", ":"))

    def resolve(self, reference: str) -> Any:
        target: Any = self.data
        for step in reference.split("/")[1:]:
            name = unquote(step).replace("~1", "/").replace("~0", "~")
            target = target[int(name) if isinstance(target, list) else name]
        return target

    def wrap(self, value: Any) -> Any:
        return {"value": value} if self._wrapped else value

    def accept(self, sent_back: Any) -> tuple[Any, str | None]:
        """The user's value in a model's output, and what is wrong with it by the user's own schema."""
        if self._wrapped and not (isinstance(sent_back, dict) and "value" in sent_back):
            return sent_back, "the output has no value"
        value = sent_back["value"] if self._wrapped else sent_back
        for error in self._validator.iter_errors(value):
            return value, f"the output does not fit the schema at {_path(error)}: {error.message[:300]}"
        return value, None


schema = cache(Schema)


def checked(data: Any, place: str) -> Schema:
    if not isinstance(data, dict):
        raise InputError("a schema must be a JSON object", place)
    try:
        result = schema(json.dumps(data, ensure_ascii=False))
    except jsonschema_rs.ValidationError as error:
        raise InputError(f"the schema is not valid at {_path(error)}: {error.message}", place) from None
    except (ValueError, TypeError, jsonschema_rs.ReferencingError) as error:
        raise InputError(f"the schema is not valid: {error}", place) from None
    if len(result.sent_text.encode()) > MAX_BYTES:
        raise InputError(f"the schema is larger than the limit of {MAX_BYTES // 1000} kB", place)
    return result


def _path(error: jsonschema_rs.ValidationError) -> str:
    return "/" + "/".join(map(str, error.instance_path))


def _narrow(node: Any, root: str) -> Any:
    """Keep the keywords that draft-07 and 2020-12 share. The rest still hold when the answer is validated."""
    if not isinstance(node, dict):
        return node
    node = dict(node)
    positions = node.pop("items") if isinstance(node.get("items"), list) else node.get("prefixItems")
    if positions:  # a tuple has no spelling that both drafts accept
        rest = node.get("items", node.get("additionalItems"))
        node["items"] = {"anyOf": [*positions, rest] if isinstance(rest, dict) else positions}
        order = f"Its first items are, in this order: {json.dumps(positions, ensure_ascii=False)}"
        node["description"] = f"{node.get('description', '')} {order}".strip()
    narrowed: dict[str, Any] = {}
    for key, value in node.items():
        if key in _MAPS:
            narrowed[key] = {name: _narrow(child, root) for name, child in value.items()}
        elif key in _LISTS:
            narrowed[key] = [_narrow(child, root) for child in value]
        elif key in _SINGLES:
            narrowed[key] = _narrow(value, root)
        elif key == "$ref" and value.startswith("#"):
            narrowed[key] = root + value[1:]
        elif key == "pattern":
            narrowed[key] = _for_javascript(value)
        elif key in _PLAIN:
            narrowed[key] = value
    return narrowed


def _for_javascript(pattern: str) -> str:
    """The CLI compiles patterns in Unicode mode, which rejects Python's named groups and needless escapes."""
    pattern = pattern.replace("(?P<", "(?<")
    return re.sub(r"\\(.)", lambda m: f"\\x{ord(m[1]):02x}" if m[1] in "-_ !\"#%&',:;<=>@`~" else m[0], pattern)
