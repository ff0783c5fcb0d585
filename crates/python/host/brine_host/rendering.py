"""Answers the requests of templates: a renderer, `template: py`, and Jinja's filters and tests."""

import io
import linecache
import os
import sys
from types import ModuleType
from typing import Any, Dict, Optional

from .channel import Message
from .functions import call_checked
from .loader import IMPORTS_SALT, Function
from .session import Refusal, Session

# For each kind of extension, Salt's class that registers it, and that class's table.
REGISTRIES = {
    "filter": ("JinjaFilter", "salt_jinja_filters"),
    "global": ("JinjaGlobal", "salt_jinja_globals"),
    "test": ("JinjaTest", "salt_jinja_tests"),
}


def run_python(session: Session, request: Message) -> Any:
    """Executes a file of `#!py` or `template: py`, and returns what its `run` returns."""
    path, source = request["path"], request["input"]
    if not isinstance(source, str):
        raise Refusal("The renderer py needs text, so it must come before any that makes data.")
    if IMPORTS_SALT.search(source.encode()):
        session.prepare_salt()
    module = ModuleType(f"brine.rendered.{path}")
    module.__file__ = path
    sys.modules[module.__name__] = module
    linecache.cache[path] = (len(source), None, source.splitlines(keepends=True), path)
    exec(compile(source, path, "exec"), vars(module))  # noqa: S102
    saltenv, sls = request["saltenv"], request["sls"]
    vars(module).update(session.dunders(), __env__=saltenv, saltenv=saltenv, __sls__=sls, sls=sls)
    vars(module).update(grains=session.grains, opts=session.opts, pillar=session.pillar)
    vars(module).update(salt=session.salt, tmplpath=path)
    vars(module).update(request["variables"])
    if not callable(vars(module).get("run")):
        raise Refusal(f"{path} must define a function run().")
    return module.run()


class _Renderers(Dict[str, Function]):
    """The argument `renderers`, with which one renderer can call another."""

    def __init__(self, session: Session) -> None:
        super().__init__()
        self._session = session

    def __missing__(self, name: str) -> Function:
        for place in "tree", "library":
            function = self._session.find("_renderers", f"{name}.render", place)
            if function is not None:
                return function
        raise KeyError(name)


def _run_renderer(session: Session, request: Message) -> Any:
    name, data = request["name"], request["input"]
    function = session.require("_renderers", f"{name}.render", request["place"])
    # Renderers may read the file itself, and work out `tpldir` from the end of its path.
    folder = os.path.join(session.opts["cachedir"], f"rendering-{os.getpid()}")
    path = os.path.join(folder, request["path"].replace("..", "__").lstrip("/"))
    keywords = dict(request["variables"], renderers=_Renderers(session), tmplpath=path)
    if request["arguments"]:
        keywords["argline"] = request["arguments"]
    if not session.is_pillar:
        keywords["_states"] = session.states
    os.makedirs(os.path.dirname(path), mode=0o700, exist_ok=True)
    try:
        with open(path, "w", encoding="utf-8") as file:
            file.write(request["source"])
        given = io.StringIO(data) if isinstance(data, str) else data
        return function(given, request["saltenv"], request["sls"], **keywords)
    finally:
        os.remove(path)
        os.removedirs(os.path.dirname(path))


def render(session: Session, request: Message) -> Message:
    """Text is returned as text, and anything else is data."""
    is_own = request["name"] == "py" and request["place"] is None
    result = (run_python if is_own else _run_renderer)(session, request)
    if hasattr(result, "read"):
        result.seek(0)
        result = result.read()
    return {"value": result}


def find_extension(session: Session, kind: str, name: str, place: str) -> Optional[Function]:
    """A filter, a test or a global function of Jinja's. Importing a module registers its own."""
    library = session.library() if place == "library" else None
    if library is not None:
        from .library import isolation

        isolation.import_deferred()
    elif place == "library":
        return None
    for loader in session.tree.values() if place == "tree" else ():
        for file in loader.files:
            if name in file.jinja_names:
                loader.load(file)
    decorators = sys.modules.get("salt.utils.decorators.jinja")
    if decorators is None:
        return None
    registry, table = REGISTRIES[kind]
    function: Optional[Function] = getattr(getattr(decorators, registry), table).get(name)
    return library.noting_use(function) if library is not None and function else function


def library_has_extension(session: Session, request: Message) -> Message:
    return {
        "value": find_extension(session, request["kind"], request["name"], "library") is not None
    }


def call_extension(session: Session, request: Message) -> Message:
    kind, name = request["kind"], request["name"]
    function = find_extension(session, kind, name, request["place"])
    if function is None:
        failures = [
            loader.failures[file.path]
            for loader in session.tree.values()
            for file in loader.files
            if name in file.jinja_names and file.path in loader.failures
        ]
        raise Refusal("\n".join(failures) or f"there is no {kind} `{name}`")
    return {"value": call_checked(name, function, request["args"], request["kwargs"])}
