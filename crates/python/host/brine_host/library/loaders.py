"""Loads the modules of Salt's library with Salt's own loader, and gives them Brine's globals."""

import functools
import sys
from typing import TYPE_CHECKING, Any, Dict, Iterator, List, Optional

from ..dunders import Functions
from ..loader import Function
from . import isolation, sources

if TYPE_CHECKING:
    from ..session import Session

# Salt's tag for each kind of module, by the folder that a tree would have it in.
TAGS = {
    "_modules": "module",
    "_pillar": "pillar",
    "_renderers": "render",
    "_serializers": "serializers",
    "_states": "states",
    "_utils": "utils",
}


class Library:
    def __init__(self, session: "Session") -> None:
        self._session = session
        opts = session.opts
        isolation.import_salt(opts["cachedir"], opts.get("config_dir", opts["cachedir"]))
        self._is_used = False
        self._salt = Functions(session.find_function_for_library, lambda: session.salt)
        self._states = Functions(session.find_state_for_library, lambda: session.states)
        self.reset()

    def reset(self) -> None:
        """Forgets the loaded modules, which have copies of the opts, and know what was installed."""
        session = self._session
        isolation.complete_opts(session.opts, session.tree_folders, session.is_pillar)
        self._loaders: Dict[str, Any] = {}

    def take_use(self) -> Optional[str]:
        """Salt's version, if any of its functions has been called since the last look."""
        was_used, self._is_used = self._is_used, False
        return str(sys.modules["salt.version"].__version__) if was_used else None

    def module_folders(self, folder: str) -> List[str]:
        """Those of Salt and of its extensions. The tree's are left to Brine's own loader."""
        import salt.loader

        session = self._session
        opts: Dict[str, Any] = dict(session.opts, utils_dirs=[])
        opts["module_dirs"] = [it for it in opts["module_dirs"] if it not in session.tree_folders]
        has_extensions = folder != "_utils" and bool(sources.extensions())
        found: List[str] = salt.loader._module_dirs(
            opts, folder.lstrip("_"), TAGS[folder], load_extensions=has_extensions
        )
        return found

    def _loader(self, folder: str) -> Any:
        if folder not in self._loaders:
            session = self._session
            pack = dict(session.dunders(), __salt__=self._salt, __states__=self._states)
            pack.update(__opts__=dict(session.opts), __file_client__=None)
            del pack["__env__"]
            self._loaders[folder] = _loader_class()(
                self.module_folders(folder),
                pack["__opts__"],
                tag=TAGS[folder],
                pack=pack,
                _only_pack_properly_namespaced_functions=folder != "_utils",
            )
        return self._loaders[folder]

    def set_test(self, is_test: bool) -> None:
        """Each loader and each module has its own copy of the opts."""
        for loader in self._loaders.values():
            loader.opts["test"] = loader.pack["__opts__"]["test"] = is_test
        for name, module in list(sys.modules.items()):
            opts = vars(module).get("__opts__") if name.startswith("salt.loaded.") else None
            if isinstance(opts, dict):
                opts["test"] = is_test

    def noting_use(self, function: Function, loader: Any = None) -> Function:
        @functools.wraps(function)
        def call(*args: Any, **kwargs: Any) -> Any:
            self._is_used = True
            if loader is not None and loader.tag == "states":
                loader.inject_globals = self._session.state_dunders
            return function(*args, **kwargs)

        return call

    def find(self, folder: str, name: str) -> Optional[Function]:
        if sources.needs_daemon(folder, name):
            return None
        loader = self._loader(folder)
        return self.noting_use(loader[name], loader) if name in loader else None

    def why_not(self, folder: str, name: str) -> Optional[str]:
        """Why a function that the library has is not available on this host."""
        if not sources.declares(self._session, folder, name, []):
            return None
        module, _, function = name.partition(".")
        loader = self._loader(folder)
        stems = {path: stem for stem, (path, *_) in loader.file_mapping.items()}
        having = [
            it for it in sources.may_load_as(module, stems) if sources.definition(it, function)
        ]
        reasons = [loader.missing_modules.get(stems[path]) for path in having]
        reason = "; ".join(dict.fromkeys(str(it) for it in reasons if it)) or "it gives no reason"
        return f"Salt's module `{module}` does not load on this host: {reason}"

    def names(self, folder: str) -> List[str]:
        return [name for name in self._loader(folder) if not sources.needs_daemon(folder, name)]

    def functions(self, folder: str, modules: List[str]) -> Dict[str, Function]:
        """The functions of these modules, or of all if the list is empty."""
        loader = self._loader(folder)
        for module in modules:
            loader.get(f"{module}.__none__")
        names = list(loader._dict) if modules else list(loader)
        return {it: loader._dict[it] for it in names if not sources.needs_daemon(folder, it)}


@functools.lru_cache(maxsize=None)
def _loader_class() -> Any:
    import salt.loader

    class Loader(salt.loader.LazyLoader):  # type: ignore[misc]
        def _iter_files(self, module: str) -> Iterator[str]:
            stems = {path: stem for stem, (path, *_) in self.file_mapping.items()}
            return (stems[path] for path in sources.may_load_as(module, stems))

    return Loader
