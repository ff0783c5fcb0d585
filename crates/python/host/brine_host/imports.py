"""Makes `salt` importable as modules expect it."""

import importlib
import importlib.util
import os
import sys
from types import ModuleType
from typing import Any, Optional

OWN_SALT = os.path.join(os.path.dirname(os.path.dirname(__file__)), "own_salt")
PACKAGES = ("salt", "salt.ext", "salt.modules", "salt.serializers", "salt.utils")


class _Package(ModuleType):
    """In a Salt minion most of `salt.*` is imported already, so modules use parts of it that they
    have not imported. This package imports such a part when it is first used."""

    def __getattr__(self, name: str) -> Any:
        full_name = f"{self.__name__}.{name}"
        if name.startswith("__") or importlib.util.find_spec(full_name) is None:
            raise AttributeError(f"module {self.__name__!r} has no attribute {name!r}")
        return importlib.import_module(full_name)


def find_library() -> Optional[str]:
    """The folder of Salt's package, if this interpreter has it. It imports nothing."""
    spec = importlib.util.find_spec("salt")
    folder = os.path.dirname(spec.origin) if spec and spec.origin else ""
    return folder if os.path.exists(os.path.join(folder, "fileclient.py")) and folder else None


def use_own_salt() -> None:
    sys.path.insert(0, OWN_SALT)


def import_parts_on_use() -> None:
    for name in PACKAGES:
        importlib.import_module(name).__class__ = _Package
