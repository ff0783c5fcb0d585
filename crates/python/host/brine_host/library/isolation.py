"""Imports Salt so that it touches nothing of a Salt minion on the same host."""

import copy
import importlib.machinery
import os
import sys
import warnings
from types import ModuleType
from typing import Any, Dict, Optional, Sequence

from .. import imports, log
from . import files

# Salt imports these at its start, for its daemons, and they take most of that time.
SLOW_AND_RARELY_USED = {
    "salt.channel.client",
    "salt.client",
    "salt.crypt",
    "salt.fileclient",
    "salt.fileserver",
    "salt.minion",
    "salt.payload",
    "salt.pillar",
    "salt.state",
    "salt.utils.entrypoints",
    "salt.utils.event",
    "salt.utils.http",
    "salt.utils.network",
    "salt.utils.process",
    "salt.utils.templates",
    "salt.utils.win_functions",
    "salt.utils.win_reg",
    "tornado.gen",
}
PATHS = {
    "extension_modules": "extmods",
    "log_file": "log",
    "pidfile": "pid",
    "pki_dir": "pki",
    "sock_dir": "sockets",
}


class _Deferred(ModuleType):
    """A module whose code runs when one of its attributes is first used."""

    def __getattr__(self, name: str) -> Any:
        if name in ("__path__", "__wrapped__"):
            raise AttributeError(name)
        self.__class__ = ModuleType  # type: ignore[assignment]
        importlib.machinery.SourceFileLoader(self.__name__, str(self.__file__)).exec_module(self)
        _after_import(self)
        return getattr(self, name)


class _Deferring(importlib.machinery.SourceFileLoader):
    def exec_module(self, module: ModuleType) -> None:
        module.__class__ = _Deferred


class _Finder:
    def find_spec(
        self, name: str, path: Optional[Sequence[str]], target: Optional[ModuleType] = None
    ) -> Optional[importlib.machinery.ModuleSpec]:
        if name not in SLOW_AND_RARELY_USED:
            return None
        spec = importlib.machinery.PathFinder.find_spec(name, path)
        if spec is not None and spec.origin is not None:
            spec.loader = _Deferring(name, spec.origin)
        return spec


class _StandIn(ModuleType):
    """Imports the real module of its name when one of its attributes is first used."""

    def __getattr__(self, name: str) -> Any:
        if sys.modules.get(self.__name__) is self:
            del sys.modules[self.__name__]
        return getattr(importlib.import_module(self.__name__), name)


def import_deferred() -> None:
    """For what a module does merely by being imported, such as registering Jinja's filters."""
    for name in sorted(SLOW_AND_RARELY_USED):
        if name.startswith("salt.utils."):
            getattr(importlib.import_module(name), "any", None)


def _no_master(*args: Any, **kwargs: Any) -> None:
    from salt.exceptions import SaltClientError

    raise SaltClientError("this needs a connection to a Salt master, and Brine has none")


def _after_import(module: ModuleType) -> None:
    if module.__name__ == "salt.channel.client":
        for channel in module.ReqChannel, module.AsyncReqChannel:
            channel.factory = _no_master
    elif module.__name__ == "salt.fileclient":
        files.connect(module)


def import_salt(cache: str, config_folder: str) -> None:
    sys.meta_path.insert(0, _Finder())
    hook = sys.excepthook
    # Salt's first file imports `asyncio`, and uses it only on Windows.
    stand_in = sys.modules.setdefault("asyncio", _StandIn("asyncio"))
    importlib.import_module("salt")
    if isinstance(stand_in, _StandIn) and sys.modules.get("asyncio") is stand_in:
        del sys.modules["asyncio"]
    # Those are for Salt's authors, and Salt turns them on.
    warnings.simplefilter("ignore")
    import salt.syspaths

    sys.excepthook = hook
    log.take_over()
    imports.import_parts_on_use()
    # Salt's defaults, and a few of its modules, take their paths from here.
    for name in "CACHE_DIR", "LOGS_DIR", "PIDFILE_DIR", "SOCK_DIR", "LIB_STATE_DIR":
        setattr(salt.syspaths, name, cache)
    salt.syspaths.CONFIG_DIR = config_folder

    import salt.loader


def complete_opts(opts: Dict[str, Any], tree_folders: Sequence[str], is_pillar: bool) -> None:
    """Adds Salt's defaults to `opts`, and moves every path that Salt writes to into Brine's cache."""
    import salt.config

    of_master = salt.config.DEFAULT_MASTER_OPTS if is_pillar else {}
    for key, default in {**of_master, **salt.config.DEFAULT_MINION_OPTS}.items():
        if key not in opts:
            opts[key] = copy.copy(default)
    opts.update({key: os.path.join(opts["cachedir"], name) for key, name in PATHS.items()})
    opts.setdefault("__role", "minion")
    # With `local`, Salt's templates would read `file_roots` themselves, and not through Brine.
    opts["file_client"] = "remote"
    opts["utils_dirs"] = [os.path.join(folder, "_utils") for folder in tree_folders]
    # For the loaders that modules make themselves.
    opts["module_dirs"] = list(dict.fromkeys([*opts["module_dirs"], *reversed(tree_folders)]))
