"""Looking into, comparing and converting nested data."""

from contextlib import suppress
from typing import Any, Dict, Iterable, List, Mapping

from salt.utils import stringutils, yaml

_ABSENT = object()


def traverse_dict(data: Any, key: str, default: Any = None, delimiter: str = ":") -> Any:
    for part in key.split(delimiter):
        try:
            data = data[part]
        except (LookupError, TypeError):
            return default
    return data


def traverse_dict_and_list(data: Any, key: Any, default: Any = None, delimiter: str = ":") -> Any:
    """Follows a path such as `a:0:b`, which may also be given as a list of its parts."""
    parts = key.split(delimiter) if isinstance(key, str) else [key] if isinstance(key, int) else key
    for part in parts:
        data = _in_list(data, part) if isinstance(data, list) else _in_map(data, part)
        if data is _ABSENT:
            return default
    return data


def _in_list(items: List[Any], part: Any) -> Any:
    """A map in the list that has `part` as a key wins over the item with that index."""
    with suppress(ValueError):
        part = int(part)
    for item in items:
        if isinstance(item, dict) and part in item:
            return item[part]
    return items[part] if isinstance(part, int) and -len(items) <= part < len(items) else _ABSENT


def _in_map(entries: Any, part: Any) -> Any:
    """A path is text, so `80` or `true` in it may stand for a key that YAML gave another type."""
    try:
        return entries[part]
    except TypeError:
        return _ABSENT
    except KeyError:
        # Reading YAML is a call to Brine, which is no use if every key is text.
        if isinstance(part, str) and part and not all(isinstance(key, str) for key in entries):
            with suppress(KeyError, TypeError, yaml.YAMLError):
                return entries[None if part == "None" else yaml.safe_load(part)]
        return _ABSENT


def compare_dicts(old: Any = None, new: Any = None) -> Dict[Any, Any]:
    """Returns `old` and `new` for each key that differs. A missing value shows as empty text."""
    return {
        key: {"old": old.get(key, ""), "new": new.get(key, "")}
        for key in {**(old or {}), **(new or {})}
        if key not in old or key not in new or old[key] != new[key]
    }


def compare_lists(old: Any = None, new: Any = None) -> Dict[str, List[Any]]:
    only = {"new": [x for x in new if x not in old], "old": [x for x in old if x not in new]}
    return {side: items for side, items in only.items() if items}


def decode(
    data: Any,
    encoding: Any = None,
    errors: str = "strict",
    keep: bool = False,
    normalize: bool = False,
    preserve_dict_class: bool = False,
    preserve_tuples: bool = False,
    to_str: bool = False,
) -> Any:
    """Returns a copy with text in place of bytes and times. `keep` keeps bytes that are not text.

    `to_str` chose between the two types of text in Python 2, and has no effect in Salt either.
    """
    import datetime

    def copy(value: Any) -> Any:
        if isinstance(value, Mapping):
            entries: Any = type(value)() if preserve_dict_class else {}
            entries.update((copy(key), copy(item)) for key, item in value.items())
            return entries
        if isinstance(value, (list, tuple)):
            stays_tuple = preserve_tuples and isinstance(value, tuple)
            return (tuple if stays_tuple else list)(map(copy, value))
        if isinstance(value, (str, bytes, bytearray)):
            try:
                return stringutils.to_str(value, encoding, errors, normalize)
            except UnicodeDecodeError:
                if not keep:
                    raise
        return value.isoformat() if isinstance(value, datetime.datetime) else value

    return copy(data)


def is_true(value: Any = None) -> bool:
    """Numbers above zero and the text `true` are true. No other number or text is."""
    try:
        return (int(value) if isinstance(value, float) else float(value)) > 0
    except (TypeError, ValueError):
        return value.lower() == "true" if isinstance(value, str) else bool(value)


def is_dictlist(data: Any) -> bool:
    """Whether `data` is a list of maps with one key each, like the arguments of a state."""
    return isinstance(data, list) and all(isinstance(x, dict) and len(x) == 1 for x in data)


def repack_dictlist(
    data: Any, strict: bool = False, recurse: bool = False, key_cb: Any = None, val_cb: Any = None
) -> Dict[Any, Any]:
    """Turns a list such as `[vim, {git: 2}]` into one map. Any other data gives an empty map."""
    with suppress(yaml.YAMLError):
        data = yaml.safe_load(data) if isinstance(data, str) else data
    if not isinstance(data, list):
        return {}
    packed = {}
    for item in data:
        if isinstance(item, (str, int, float)):
            key, value = item, None
        elif is_dictlist([item]):
            [(key, value)] = item.items()
            if recurse and is_dictlist(value):
                value = repack_dictlist(value, recurse=True)
            elif strict and is_dictlist(value):
                return {}
            elif val_cb:
                value = val_cb(key, value)
        else:
            return {}
        packed[key_cb(key) if key_cb else key] = value
    return packed


def exactly_one(iterable: Iterable[Any]) -> bool:
    return sum(map(bool, iterable)) == 1
