"""What the modules of one run share, and the order in which a name is looked up."""

import importlib
import os
import sys
from typing import TYPE_CHECKING, Any, Dict, Iterable, Optional, Set

from . import api, builtin, imports
from .channel import Message
from .dunders import Data, Functions
from .errors import Wording
from .loader import Function, TreeFile, TreeLoader

if TYPE_CHECKING:
    from .library.loaders import Library

# Each folder of a tree, with the name that Salt has for its kind of module.
KINDS = {
    "_grains": "grains",
    "_modules": "module",
    "_pillar": "pillar",
    "_renderers": "render",
    "_states": "states",
    "_utils": "utils",
}
# Salt's modules rely on the exact behaviour of one another, so they call one another. But for these
# they get Brine's functions first: commands are supervised, and the rest need the minion.
ALWAYS_OF_BRINE = ("cmd.", "event.", "grains.", "mine.", "pillar.", "saltutil.", "state.")
DEFAULT_OPTS: Dict[str, Any] = {
    "hash_type": "sha256",
    "pillarenv": None,
    "renderer": "jinja|yaml",
    "renderer_blacklist": [],
    "renderer_whitelist": [],
    "saltenv": None,
    "test": False,
}


class Refusal(Exception):
    """A request cannot begin. The message is for the operator."""


class Session:
    def __init__(self, start: Message) -> None:
        self.opts, self.grains, self.pillar, self.context = Data(), Data(), Data(), Data()
        api.opts = self.opts
        self.is_pillar: bool = start["is_pillar"]
        self._cachedir: str = start["cachedir"]
        self._builtin_functions: Set[str] = set(start["functions"])
        self._builtin_states: Set[str] = set(start["states"])
        self._programs: Dict[str, bool] = {}
        self._is_salt_prepared = False
        # `__low__` and the other globals of the state that is being applied.
        self.state_dunders: Dict[str, Any] = {}

        self.salt = Functions(self._find_function, self._function_names)
        self.states = Functions(self._find_state, self._state_names)
        self.utils = Functions(self._find_util, lambda: self.tree["_utils"].load_all())
        self.serializers = Functions(self._find_serializer, list)

        files = [TreeFile(entry) for entry in start["files"]]
        self.tree_folders = list(dict.fromkeys(file.folder for file in files))
        sys.path.extend(os.path.join(folder, "_utils") for folder in self.tree_folders)
        self.library_folder = imports.find_library() if start["uses_library"] else None
        self._library: Optional[Library] = None
        if self.library_folder is None:
            imports.use_own_salt()
        self.wording = Wording(self.tree_folders, bool(self.library_folder), start["is_on_master"])
        self.tree: Dict[str, TreeLoader] = {
            folder: TreeLoader(
                kind,
                [file for file in files if file.path.startswith(folder + "/")],
                self.dunders(),
                self.wording,
                self.prepare_salt,
            )
            for folder, kind in KINDS.items()
        }
        self.set_facts({"opts": start["opts"], "grains": {}, "pillar": {}})

    def dunders(self) -> Dict[str, Any]:
        return {
            "__context__": self.context,
            "__env__": self.opts.get("saltenv") or "base",
            "__grains__": self.grains,
            "__opts__": self.opts,
            "__pillar__": self.pillar,
            "__proxy__": {},
            "__salt__": self.salt,
            "__serializers__": self.serializers,
            "__states__": self.states,
            "__utils__": self.utils,
        }

    def set_facts(self, facts: Message) -> None:
        """Replaces the contents of the globals, to which loaded modules already refer."""
        # Whatever the config says, no module is to write into the folders of a Salt minion.
        cache = self._cachedir
        own = {"cachedir": cache, "grains": self.grains, "pillar": self.pillar}
        opts = {**DEFAULT_OPTS, **facts["opts"], **own}
        opts["conf_file"] = os.path.join(opts.get("config_dir", cache), "minion")
        os.makedirs(cache, mode=0o700, exist_ok=True)
        for data, new in (self.opts, opts), (self.grains, facts["grains"]):
            data.clear()
            data.update(new)
        self.pillar.clear()
        self.pillar.update(facts["pillar"])
        for loader in self.tree.values():
            loader.inject({"__env__": self.opts["saltenv"] or "base"})
        if self._library is not None:
            self._library.reset()

    def set_test(self, is_test: bool) -> None:
        self.opts["test"] = is_test
        if self._library is not None:
            self._library.set_test(is_test)

    def inject_into_states(self, dunders: Dict[str, Any]) -> None:
        self.tree["_states"].inject(dunders)
        self.state_dunders = dunders

    def reload(self) -> None:
        """A state has changed the host, so each module must decide again whether it loads."""
        import site

        importlib.invalidate_caches()
        for folder in site.getsitepackages() if hasattr(site, "getsitepackages") else []:
            if os.path.isdir(folder):
                site.addsitedir(folder)
        for key in [key for key in self.context if str(key).startswith("pkg.")]:
            del self.context[key]
        for loader in self.tree.values():
            loader.reset()
        if self._library is not None:
            self._library.reset()

    def library(self) -> Optional["Library"]:
        """Imports Salt's library at the first call, which takes long."""
        if self._library is None and self.library_folder is not None:
            from .library.loaders import Library

            self._library = Library(self)
        return self._library

    def take_library_use(self) -> Optional[str]:
        """Salt's version, if its library has served anything since the last call."""
        return self._library.take_use() if self._library is not None else None

    def prepare_salt(self) -> None:
        """Call it before code of the tree imports `salt`."""
        if self.library() is None and not self._is_salt_prepared:
            self._is_salt_prepared = True
            imports.import_parts_on_use()

    def in_library(self, folder: str, name: str) -> Optional[Function]:
        library = self.library()
        return library.find(folder, name) if library is not None else None

    def _builtin_function(self, name: str) -> Optional[Function]:
        if name not in self._builtin_functions:
            if name not in self._programs:
                self._programs[name] = api.ask("has_program", name=name)["value"]
            if not self._programs[name]:
                return None
        return builtin.function(
            name, self.context, self.grains, lambda name: self.in_library("_modules", name)
        )

    def _in_tree(self, folder: str, name: str) -> Optional[Function]:
        """Nothing takes the place of a function whose module is broken."""
        function = self.tree[folder].find(name)
        if function is None and self.tree[folder].is_broken(name):
            raise api.failure(f"{name}: {self.tree[folder].why_not(name)}")
        return function

    def _find_function(self, name: str) -> Optional[Function]:
        return (
            self._in_tree("_modules", name)
            or self._builtin_function(name)
            or self.in_library("_modules", name)
        )

    def find_function_for_library(self, name: str) -> Optional[Function]:
        if name.startswith(ALWAYS_OF_BRINE):
            return self._find_function(name)
        return (
            self._in_tree("_modules", name)
            or self.in_library("_modules", name)
            or self._builtin_function(name)
        )

    def _builtin_state(self, name: str) -> Optional[Function]:
        if name not in self._builtin_states:
            return None
        return builtin.state(name, self.opts, lambda name: self.in_library("_states", name))

    def _find_state(self, name: str) -> Optional[Function]:
        return (
            self._in_tree("_states", name)
            or self._builtin_state(name)
            or self.in_library("_states", name)
        )

    def find_state_for_library(self, name: str) -> Optional[Function]:
        return (
            self._in_tree("_states", name)
            or self.in_library("_states", name)
            or self._builtin_state(name)
        )

    def _names(self, folder: str, builtins: Set[str]) -> Iterable[str]:
        library = self.library()
        of_library = library.names(folder) if library is not None else []
        return [*self.tree[folder].load_all(), *builtins, *of_library]

    def _function_names(self) -> Iterable[str]:
        return self._names("_modules", self._builtin_functions)

    def _state_names(self) -> Iterable[str]:
        return self._names("_states", self._builtin_states)

    def _in_salt_package(self, package: str, name: str) -> Optional[Function]:
        self.prepare_salt()
        module, _, function = name.partition(".")
        found = getattr(getattr(importlib.import_module(package), module, None), function, None)
        return found if callable(found) else None

    def _find_util(self, name: str) -> Optional[Function]:
        return self.tree["_utils"].find(name) or (
            self.in_library("_utils", name)
            if self.library_folder
            else self._in_salt_package("salt.utils", name)
        )

    def _find_serializer(self, name: str) -> Optional[Function]:
        if self.library_folder:
            return self.in_library("_serializers", name)
        return self._in_salt_package("salt.serializers", name)

    def find(self, folder: str, name: str, place: str) -> Optional[Function]:
        """Looks only in the `place` that Brine has chosen: the tree or the library."""
        return self.tree[folder].find(name) if place == "tree" else self.in_library(folder, name)

    def why_not(self, folder: str, name: str, place: str) -> Optional[str]:
        if place == "tree":
            return self.tree[folder].why_not(name)
        library = self.library()
        return library.why_not(folder, name) if library is not None else None

    def require(self, folder: str, name: str, place: str) -> Function:
        function = self.find(folder, name, place)
        if function is None:
            reason = self.why_not(folder, name, place) or "no module has it."
            raise Refusal(f"'{name}' is not available: {reason}")
        return function
