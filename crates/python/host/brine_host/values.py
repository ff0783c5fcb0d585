"""Converts between Python's values and Brine's JSON.

JSON has neither bytes nor keys that are not text. Brine writes bytes as `{"!!binary": BASE64}`,
and such a key as a NUL followed by the key's JSON.
"""

import json
import os
from collections.abc import Iterable, Mapping
from typing import Any, Dict, List, Tuple

BINARY = "!!binary"
TYPED = "\0"
MAX_NESTING = 100
INTEGERS = range(-(2**63), 2**64)
# Values of these modules' types become text, as they would in a template.
TEXT_LIKE = ("datetime", "decimal", "ipaddress", "salt._compat", "salt.ext.ipaddress", "uuid")


class NotData(ValueError):
    """A value cannot be sent to Brine."""


def _key(key: Any) -> str:
    plain = to_json(key)
    if isinstance(plain, str) and not plain.startswith(TYPED):
        return plain
    return TYPED + json.dumps(plain)


def _bytes(data: bytes) -> Any:
    try:
        return data.decode()
    except UnicodeDecodeError:
        import base64

        return {BINARY: base64.b64encode(data).decode()}


def to_json(value: Any, depth: int = 0) -> Any:
    if value is None or isinstance(value, (str, bool)):
        return value
    if isinstance(value, int):
        if int(value) not in INTEGERS:
            raise NotData("a number has more than 64 bits")
        return int(value)
    if isinstance(value, float):
        if value - value != 0:
            raise NotData(f"JSON has no number {value}")
        return value
    if isinstance(value, (bytes, bytearray)):
        return _bytes(bytes(value))
    if depth == MAX_NESTING:
        raise NotData(f"it is nested over {MAX_NESTING} deep, or holds itself")
    if isinstance(value, Mapping):
        return {_key(key): to_json(item, depth + 1) for key, item in value.items()}
    if isinstance(value, os.PathLike) or type(value).__module__ in TEXT_LIKE:
        return str(value)
    if isinstance(value, Iterable) and not hasattr(value, "read"):
        return [to_json(item, depth + 1) for item in value]
    raise NotData(f"JSON has no value of the type {type(value).__name__}")


def _typed(key: str) -> Any:
    value = json.loads(key[1:]) if key.startswith(TYPED) else key
    return tuple(value) if isinstance(value, list) else value


def _map(pairs: List[Tuple[str, Any]]) -> Any:
    if len(pairs) == 1 and pairs[0][0] == BINARY:
        import base64

        return base64.b64decode(pairs[0][1])
    return {_typed(key): value for key, value in pairs}


def decode(data: bytes) -> Dict[str, Any]:
    text = data.decode()
    is_plain = "\\u0000" not in text and BINARY not in text
    message: Dict[str, Any] = json.loads(text, object_pairs_hook=None if is_plain else _map)
    return message


def encode(message: Dict[str, Any]) -> bytes:
    return json.dumps(to_json(message), ensure_ascii=False).encode(errors="replace")
