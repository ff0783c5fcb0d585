"""The differences between two maps, mostly for a state's `changes`."""

import copy
from typing import Any, Dict, Iterator, List, Mapping, Set, Tuple

from salt._brine import unsupported

_Map = Mapping[Any, Any]
# The keys that lead to a value, the old value, and the new one.
_Change = Tuple[List[Any], Any, Any]


class DictDiffer:
    """Compares the top-level keys."""

    def __init__(self, current_dict: _Map, past_dict: _Map) -> None:
        self.current_dict, self.past_dict = current_dict, past_dict
        self.intersect = set(current_dict) & set(past_dict)

    def added(self) -> Set[Any]:
        return set(self.current_dict) - self.intersect

    def removed(self) -> Set[Any]:
        return set(self.past_dict) - self.intersect

    def changed(self) -> Set[Any]:
        return {key for key in self.intersect if self.current_dict[key] != self.past_dict[key]}

    def unchanged(self) -> Set[Any]:
        return self.intersect - self.changed()


diff = DictDiffer


def deep_diff(old: _Map, new: _Map, ignore: Any = None) -> Dict[str, Any]:
    """Returns as `old` and `new` what is left of each map without the parts that they share."""

    def remainder(own: _Map, other: _Map) -> Dict[Any, Any]:
        rest = {}
        for key, value in own.items():
            if key in (ignore or ()) or (key in other and other[key] == value):
                continue
            if isinstance(value, Mapping) and isinstance(other.get(key), Mapping):
                inner = remainder(value, other[key])
                if inner or remainder(other[key], value):
                    rest[key] = inner
            else:
                rest[key] = copy.deepcopy(value)
        return rest

    sides = {"old": remainder(old, new), "new": remainder(new, old)}
    return {side: rest for side, rest in sides.items() if rest}


class RecursiveDictDiffer:
    """`diffs` has the shape of the maps, with `old` and `new` in place of each changed value."""

    NONE_VALUE = "<_null_>"

    def __init__(
        self,
        past_dict: _Map,
        current_dict: _Map,
        ignore_missing_keys: bool = True,
        list_dict_matchers: Any = None,
    ) -> None:
        if list_dict_matchers:
            raise unsupported("the argument `list_dict_matchers` of `recursive_diff`")
        self.past_dict, self.current_dict = past_dict, current_dict
        self.diffs: Dict[Any, Any] = {}
        self.old_values: Dict[Any, Any] = {}
        self.new_values: Dict[Any, Any] = {}
        self._found = list(self._changes(past_dict, current_dict, ignore_missing_keys))
        for path, old, new in self._found:
            _put(self.diffs, path, {"new": new, "old": old})
            _put(self.old_values, path, old)
            _put(self.new_values, path, new)

    def added(self, *, separator: str = ".") -> List[str]:
        return self._only_in_second(self._found, separator)

    def removed(self, *, separator: str = ".") -> List[str]:
        return self._only_in_second([(path, new, old) for path, old, new in self._found], separator)

    def changed(self, separator: str = ".") -> List[str]:
        """Leaves out a value that became a map, since that map's keys count as added."""
        return sorted(
            separator.join(map(str, path))
            for path, old, new in self._found
            if self.NONE_VALUE not in (old, new) and not isinstance(new, dict)
        )

    def _only_in_second(self, changes: List[_Change], separator: str) -> List[str]:
        paths: List[List[Any]] = []
        for path, first, second in changes:
            paths += [path] if first == self.NONE_VALUE else _paths_below(path, second)
        return sorted(separator.join(map(str, path)) for path in paths)

    def _changes(self, past: _Map, current: _Map, ignore_missing: bool) -> Iterator[_Change]:
        for key in current if ignore_missing else {**current, **past}:
            old, new = past.get(key, self.NONE_VALUE), current.get(key, self.NONE_VALUE)
            if isinstance(old, dict) and isinstance(new, dict):
                for path, inner_old, inner_new in self._changes(old, new, ignore_missing):
                    yield [key, *path], inner_old, inner_new
            elif old != new:
                yield [key], old, new


recursive_diff = RecursiveDictDiffer


def _put(tree: Dict[Any, Any], path: List[Any], value: Any) -> None:
    for key in path[:-1]:
        tree = tree.setdefault(key, {})
    tree[path[-1]] = value


def _paths_below(path: List[Any], value: Any) -> Iterator[List[Any]]:
    for key in value if isinstance(value, dict) else ():
        yield [*path, key]
        yield from _paths_below([*path, key], value[key])
