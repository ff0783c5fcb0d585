"""Answers Brine's questions about what there is, for look-ups, `sys.doc` and lint."""

import importlib.util
import os
import sys
from typing import Dict

from .channel import Message
from .loader import Function
from .session import Session


def find(session: Session, request: Message) -> Message:
    """Loads what may have the function, to see whether it is available on this host."""
    wanted = request["folder"], request["name"], request["place"]
    if session.find(*wanted) is not None:
        return {"value": "available"}
    reason = session.why_not(*wanted)
    if reason is None:
        return {"value": "missing"}
    folder, name, place = wanted
    is_broken = place == "tree" and session.tree[folder].is_broken(name)
    return {"value": {"broken" if is_broken else "unavailable": reason}}


def library_declares(session: Session, request: Message) -> Message:
    """Whether the library's source has the function, with all of these arguments. No module of
    Salt's is loaded, so the answer holds even where the module's program is not installed yet."""
    if session.library_folder is None:
        return {"value": False}
    from .library import sources

    folder, name = request["folder"], request["name"]
    return {"value": sources.declares(session, folder, name, request["arguments"])}


def _documented(functions: Dict[str, Function]) -> Message:
    import inspect

    texts = {}
    for name, function in functions.items():
        summary = inspect.cleandoc(function.__doc__ or "")
        texts[name] = f"{summary}\n\n{name}{inspect.signature(function)}".strip()
    return {"value": texts}


def describe_file(session: Session, request: Message) -> Message:
    loader = session.tree[request["name"].partition("/")[0]]
    file = next(file for file in loader.files if file.path == request["name"])
    functions = loader.load(file)
    if file.path in loader.broken:
        return {"error": loader.failures[file.path]}
    return _documented(functions)


def describe_library(session: Session, request: Message) -> Message:
    """Loads only the named modules. If none is named it loads all, which takes seconds."""
    library = session.library()
    if library is None:
        return {"value": {}}
    return _documented(library.functions("_modules", request["modules"]))


def _origin(name: str) -> str:
    from .imports import OWN_SALT

    top = name.partition(".")[0]
    if top == "salt":
        return "own" if _own_salt_has(OWN_SALT, name) else "library"
    if top in sys.builtin_module_names or top in getattr(sys, "stdlib_module_names", ()):
        return "standard"
    spec = importlib.util.find_spec(top)
    origin = spec.origin if spec and spec.origin else ""
    if origin.startswith(os.path.dirname(os.__file__)) and "-packages" not in origin:
        return "standard"
    return "library" if spec is not None and _goes_with_salt(top) else "package"


def _goes_with_salt(package: str) -> bool:
    """Removing Salt's own package removes its interpreter, and `python3` takes over."""
    if not sys.executable.startswith("/opt/saltstack/"):
        return False
    import shutil
    import subprocess

    check = "import importlib.util, sys; sys.exit(importlib.util.find_spec(sys.argv[1]) is None)"
    return not shutil.which("python3") or subprocess.call(["python3", "-c", check, package]) != 0


def _own_salt_has(folder: str, name: str) -> bool:
    """`name` may go on beyond a module, as in `salt.utils.files.fopen`."""
    found = folder
    for part in name.split("."):
        if os.path.isdir(found) and os.path.isdir(os.path.join(found, part)):
            found = os.path.join(found, part)
        elif os.path.isdir(found) and os.path.isfile(os.path.join(found, part + ".py")):
            found = os.path.join(found, part + ".py")
        else:
            import re

            source = os.path.join(found, "__init__.py") if os.path.isdir(found) else found
            with open(source, encoding="utf-8") as file:
                defines = rf"^(def |class |import |from .* import .*)?\b{re.escape(part)}\b"
                return re.search(defines, file.read(), re.MULTILINE) is not None
    return True


def classify_imports(_: Session, request: Message) -> Message:
    """Says for each import whether it is of the standard library, of Brine's own `salt` package, of
    Salt's library, or of another package."""
    return {"value": {name: _origin(name) for name in request["names"]}}
