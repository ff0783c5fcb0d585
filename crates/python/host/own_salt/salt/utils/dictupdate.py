"""Merging maps."""

import copy
from collections import OrderedDict
from typing import Any, Mapping

from salt._brine import unsupported


def update(
    dest: Any,
    upd: Any,
    recursive_update: bool = True,
    merge_lists: bool = False,
    strict: bool = False,
) -> Any:
    """Merges `upd` into `dest`, and returns `dest`."""
    if not all(isinstance(side, Mapping) for side in (dest, upd)):
        raise TypeError(f"cannot merge a {type(upd).__name__} into a {type(dest).__name__}")
    for key, new in list(upd.items()):
        old = dest.get(key) if recursive_update else None
        if isinstance(old, Mapping) and isinstance(new, Mapping):
            new = update(old, new, merge_lists=merge_lists)
        elif merge_lists and isinstance(old, list):
            if isinstance(new, list):
                new = copy.deepcopy(old) + [item for item in new if item not in old]
            elif strict and isinstance(new, Mapping):
                raise TypeError(f"cannot merge a map into the list at {key!r}")
        dest[key] = new
    return dest


def merge_recurse(obj_a: Any, obj_b: Any, merge_lists: bool = False) -> Any:
    return update(copy.deepcopy(obj_a), obj_b, merge_lists=merge_lists)


def merge(
    obj_a: Any,
    obj_b: Any,
    strategy: str = "smart",
    renderer: str = "yaml",
    merge_lists: bool = False,
) -> Any:
    """Returns `obj_b` merged over `obj_a`. As in Salt, the strategy `overwrite` changes `obj_a`."""
    is_yamlex = renderer.rpartition("|")[2] == "yamlex" or renderer.startswith("yamlex_")
    if strategy == "aggregate" or (strategy == "smart" and is_yamlex):
        raise unsupported("the merge strategy `aggregate`")
    if strategy == "list":
        return {key: [old, obj_b[key]] if key in obj_b else old for key, old in obj_a.items()}
    if strategy == "overwrite":
        obj_a.update({key: new for key, new in obj_b.items() if key in obj_a})
    may_merge_lists = strategy in ("smart", "recurse", "overwrite")
    return merge_recurse(obj_a, obj_b, merge_lists and may_merge_lists)


def set_dict_key_value(
    in_dict: Any, keys: str, value: Any, delimiter: str = ":", ordered_dict: bool = False
) -> Any:
    """Sets the value at a path such as `a:b:c`. Whatever is in the way is replaced by a map."""
    *parents, last = keys.split(delimiter)
    inner = in_dict
    for key in parents:
        if not isinstance(inner.get(key), dict):
            inner[key] = OrderedDict() if ordered_dict else {}
        inner = inner[key]
    inner[last] = value
    return in_dict
