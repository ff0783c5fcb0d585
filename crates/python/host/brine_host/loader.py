"""Loads the Python files of one of a tree's folders, such as `_modules`, by Salt's rules."""

import functools
import importlib.util
import os
import re
import sys
from types import FunctionType, ModuleType
from typing import Any, Callable, Dict, List, Optional, Set, Tuple

from .channel import Message
from .errors import Wording

Function = Callable[..., Any]

PREFIX = "brine.loaded"
IMPORTS_SALT = re.compile(rb"^\s*(import|from)\s.*\bsalt\b", re.MULTILINE)


class TreeFile:
    """A module or a package, as Brine's index describes it."""

    def __init__(self, entry: Message) -> None:
        self.folder: str = entry["folder"]
        entry = entry["file"]
        self.name: str = entry["name"]
        self.path: str = entry["path"]
        # The names under which it may load. It may also compute one, if `has_other_name`.
        self.modules: List[str] = entry["modules"]
        self.has_other_name: bool = entry["has_other_name"]
        # The filters, tests and global functions that it registers for Jinja.
        self.jinja_names: List[str] = [name for _, name in entry["jinja"]]
        self._functions: Optional[List[str]] = entry["functions"]

    def may_define(self, function: str) -> bool:
        return self._functions is None or function in self._functions


class Unavailable(Exception):
    """A module does not load on this host."""


class TreeLoader:
    """Loads a file only when it may have what is asked for. So a module that is broken, or even
    hangs or crashes while it is imported, costs only its own callers."""

    def __init__(
        self,
        kind: str,
        files: List[TreeFile],
        dunders: Dict[str, Any],
        wording: Wording,
        prepare_salt: Callable[[], None],
    ) -> None:
        self._kind = kind
        self.files = files
        self._dunders = dunders
        self._wording = wording
        self._prepare_salt = prepare_salt
        self.reset()

    def reset(self) -> None:
        self._functions: Dict[str, Function] = {}
        self._modules: List[ModuleType] = []
        self._by_path: Dict[str, Dict[str, Function]] = {}
        self._loading: Set[str] = set()
        # Why each file has not loaded, by its path.
        self.failures: Dict[str, str] = {}
        # Those of `failures` that have raised an exception, and not just declined to load.
        self.broken: Set[str] = set()

    def find(self, name: str) -> Optional[Function]:
        if name not in self._functions:
            module, _, function = name.partition(".")
            # `_utils` has classes and imported functions too, which the index does not list.
            files = [it for it in self.files if self._kind == "utils" or it.may_define(function)]
            named = [file for file in files if module in file.modules]
            for file in named + [file for file in files if file.has_other_name]:
                self.load(file)
                if name in self._functions:
                    break
        return self._functions.get(name)

    def why_not(self, name: str) -> Optional[str]:
        """Why the files that might have had this function did not load, if that is so."""
        module = name.partition(".")[0]
        paths = [file.path for file in self.files if module in file.modules]
        return "\n".join(self.failures[path] for path in paths if path in self.failures) or None

    def is_broken(self, name: str) -> bool:
        """Whether a file that should have this function has raised an exception."""
        module, _, function = name.partition(".")
        files = (file for file in self.files if file.path in self.broken)
        return any(module in file.modules and file.may_define(function) for file in files)

    def load_all(self) -> Dict[str, Function]:
        for file in self.files:
            self.load(file)
        return self._functions

    def inject(self, dunders: Dict[str, Any]) -> None:
        """Sets more globals, in the modules that are loaded and in those that will be."""
        self._dunders.update(dunders)
        for module in self._modules:
            vars(module).update(dunders)

    def load(self, file: TreeFile) -> Dict[str, Function]:
        """The file's functions by their full names. It has none if it is in `failures`."""
        # A `__virtual__` may look for a function of its own module.
        if file.path not in self._by_path and file.path not in self._loading:
            self._loading.add(file.path)
            functions: Dict[str, Function] = {}
            try:
                functions = self._load(file)
            except Unavailable as reason:
                self.failures[file.path] = f"{file.path} is not available: {reason}"
            except BaseException as error:  # noqa: BLE001 (even `exit()` costs only this module)
                cause = self._wording.with_traceback(error)
                self.failures[file.path] = f"{file.path} does not load: {cause}"
                self.broken.add(file.path)
            self._loading.remove(file.path)
            self._by_path[file.path] = functions
            for name, function in functions.items():
                self._functions.setdefault(name, function)
        return self._by_path.get(file.path, {})

    def _load(self, file: TreeFile) -> Dict[str, Function]:
        module = self._import(file)
        if isinstance(getattr(module, "__opts__", None), dict):
            for key, default in module.__opts__.items():
                self._dunders["__opts__"].setdefault(key, default)
        own_salt = vars(module).get("__salt__") if self._kind == "grains" else None
        vars(module).update(self._dunders)
        if own_salt is not None:
            # Salt gives grains no `__salt__`, so many make their own.
            vars(module)["__salt__"] = own_salt
        self._modules.append(module)

        initialize = vars(module).get("__init__")
        if isinstance(initialize, FunctionType):
            initialize(self._dunders["__opts__"])
        names = [_virtual_name(module, file.name), *getattr(module, "__virtual_aliases__", ())]
        aliases = getattr(module, "__func_alias__", {})
        functions = {
            f"{name}.{aliases.get(attribute, attribute)}": function
            for attribute, function in self._public_functions(module)
            for name in names
        }
        decorators = sys.modules.get("salt.utils.decorators")
        if decorators is not None:
            decorators.Depends.enforce_dependencies(functions, self._kind, file.name)
        return functions

    def _import(self, file: TreeFile) -> ModuleType:
        path = os.path.join(file.folder, file.path)
        with open(path, "rb") as source:
            if IMPORTS_SALT.search(source.read()):
                self._prepare_salt()
        spec = importlib.util.spec_from_file_location(f"{PREFIX}.{self._kind}.{file.name}", path)
        assert spec is not None and spec.loader is not None
        module = importlib.util.module_from_spec(spec)
        sys.modules[spec.name] = module
        # While a module is imported, it can import the files beside it.
        beside = os.path.join(file.folder, file.path.partition("/")[0])
        sys.path.append(beside)
        try:
            spec.loader.exec_module(module)
        finally:
            sys.path.remove(beside)
        return module

    def _public_functions(self, module: ModuleType) -> List[Tuple[str, Function]]:
        listed = getattr(module, "__load__", getattr(module, "__all__", None))
        names = [name for name in (dir(module) if listed is None else listed) if name[0] != "_"]
        found = [(name, getattr(module, name)) for name in names]
        if self._kind == "utils":
            return [(name, value) for name, value in found if callable(value)]
        # What a module has imported from elsewhere is not one of its functions.
        return [
            (name, value)
            for name, value in found
            if isinstance(value, (FunctionType, functools.partial))
            and (value.__module__ or "").startswith(PREFIX)
        ]


def _virtual_name(module: ModuleType, file_name: str) -> str:
    """The name under which the module loads. As in Salt, `__virtualname__` counts only in a module
    that has `__virtual__`."""
    decide = vars(module).get("__virtual__")
    if not isinstance(decide, FunctionType):
        return file_name
    answer = decide()
    answer, reason = (*answer, None)[:2] if isinstance(answer, tuple) else (answer, None)
    if not answer:
        raise Unavailable(reason or f"its __virtual__ has returned {answer}")
    if answer == file_name:
        return file_name
    name = getattr(module, "__virtualname__", answer)
    return name if isinstance(name, str) else file_name
