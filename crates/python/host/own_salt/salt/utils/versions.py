"""Comparing versions of any form."""

import functools
import operator
import re
from typing import Any, List, Optional

_OPERATORS = {
    "<": operator.lt,
    "<=": operator.le,
    "==": operator.eq,
    "!=": operator.ne,
    ">=": operator.ge,
    ">": operator.gt,
}


@functools.total_ordering
class LooseVersion:
    """A version as a list of numbers and words. It compares with another, or with text."""

    def __init__(self, vstring: str) -> None:
        self.vstring = vstring
        parts = re.findall(r"\d+|[a-z]+|[^\da-z.]+", vstring)
        self.version: List[Any] = [int(part) if part.isdecimal() else part for part in parts]

    def __str__(self) -> str:
        return self.vstring

    def __eq__(self, other: object) -> bool:
        return self.version == LooseVersion(str(other)).version

    def __lt__(self, other: object) -> bool:
        own, others = self.version, LooseVersion(str(other)).version
        if any(isinstance(part, str) for part in own + others):
            # A number cannot be compared with a word, so Salt pads it to eight digits of text.
            own, others = (
                [f"{part:08}" if isinstance(part, int) else part for part in parts]
                for parts in (own, others)
            )
        return own < others


def version_cmp(pkg1: Any, pkg2: Any, ignore_epoch: bool = False) -> Optional[int]:
    """Returns -1, 0 or 1 as `pkg1` is older, the same or newer, and `None` if either is empty."""
    texts = [str(each).split(":", 1)[-1] if ignore_epoch else str(each) for each in (pkg1, pkg2)]
    first, second = map(LooseVersion, texts)
    return (second < first) - (first < second) if all(texts) else None


def compare(
    ver1: Any = "",
    oper: str = "==",
    ver2: Any = "",
    cmp_func: Any = None,
    ignore_epoch: bool = False,
) -> bool:
    if oper not in _OPERATORS:
        return False
    order = (cmp_func or version_cmp)(ver1, ver2, ignore_epoch=ignore_epoch)
    return isinstance(order, int) and bool(_OPERATORS[oper](order, 0))
