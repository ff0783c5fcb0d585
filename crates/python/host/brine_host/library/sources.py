"""Searches the source of Salt's library and its extensions.

For a name that no module has, Salt's loader imports all of them, which takes seconds. Reading their
text takes milliseconds.
"""

import functools
import os
import re
import sys
from typing import TYPE_CHECKING, Iterable, Iterator, List, Optional

if TYPE_CHECKING:
    from ..session import Session

# These work only inside Salt's minion, or with its master. Run without those, some would hang, and
# some would report a success that has no effect.
NEED_THE_DAEMON = {
    "_modules": {
        "beacons", "event", "key", "mine", "minion", "pillar", "publish", "ret", "saltcheck",
        "saltutil", "schedule", "state",
    },
    "_pillar": {"git"},
    "_states": {"beacon", "salt", "schedule"},
}  # fmt: skip
OTHER_FOLDERS = ("module_dirs", "render_dirs", "states_dirs")
OF_OTHER_SYSTEMS = (
    "aix",
    "freebsd",
    "mac",
    "netbsd",
    "openbsd",
    "pw_",
    "smartos",
    "solaris",
    "win",
)


def needs_daemon(folder: str, name: str) -> bool:
    return name.partition(".")[0] in NEED_THE_DAEMON.get(folder, ())


@functools.lru_cache(maxsize=None)
def _read(path: str) -> str:
    with open(path, encoding="utf-8", errors="replace") as file:
        return file.read()


def _listed(folder: str) -> List[str]:
    return sorted(os.listdir(folder)) if os.path.isdir(folder) else []


def extensions() -> List[str]:
    """The targets of all entry points for Salt's loader. Salt's own search for them is slow."""
    targets: List[str] = []
    for folder in sys.path:
        for name in _listed(folder):
            path = os.path.join(folder, name, "entry_points.txt")
            if name.endswith("-info") and os.path.isfile(path):
                section = _read(path).partition("[salt.loader]")[2].partition("\n[")[0]
                targets += [line.partition("=")[2].strip() for line in section.strip().splitlines()]
    return targets


def may_load_as(module: str, paths: Iterable[str]) -> Iterator[str]:
    """Those of the files that may load under this name, with the likeliest first."""
    stems = {path: os.path.splitext(os.path.basename(path))[0] for path in paths}
    yield from (path for path, stem in stems.items() if stem == module)
    names_it = re.compile(rf"(__virtual\w+__ =.*|return )[\"']{re.escape(module)}[\"']")
    for path in sorted(stems, key=lambda path: module not in stems[path]):
        if stems[path] != module and not stems[path].startswith(OF_OTHER_SYSTEMS):
            text = _text(path)
            if (f'"{module}"' in text or f"'{module}'" in text) and names_it.search(text):
                yield path


def _text(path: str) -> str:
    file = os.path.join(path, "__init__.py") if os.path.isdir(path) else path
    return _read(file) if file.endswith(".py") and os.path.isfile(file) else ""


def definition(path: str, function: str) -> Optional[str]:
    """The function's source. For another name of a function, it is all the source of the file."""
    text, name = _text(path), re.escape(function)
    found = re.search(
        rf"^def {name}_?\(.*?(?=^\S[^\n]*[^:]$|^def |\Z)", text, re.MULTILINE | re.DOTALL
    )
    if found:
        return found.group()
    is_alias = re.search(
        rf"^ *(?:\w+ = )*{name} = (?:salt|_?namespaced|alias|\w+(?:$| =))|^__func_alias__ = [^}}]*: [\"']{name}[\"']",
        text,
        re.MULTILINE,
    )
    return text if is_alias else None


def _takes(source: str, argument: str) -> bool:
    """A function with `**kwargs` names its further arguments in its docstring or its code."""
    name = re.escape(argument)
    of_signature = rf"\b{name}\b" if re.match(r"def ", source) else "$^"
    signature = source.partition("):")[0]
    in_body = rf"^ +{name}( ?[:(].*)?$|kwargs(\.get\(|\.pop\(|\[)[\"']{name}[\"']"
    return bool(re.search(of_signature, signature) or re.search(in_body, source, re.MULTILINE))


def _folders(session: "Session", folder: str) -> Iterator[str]:
    assert session.library_folder is not None
    yield os.path.join(session.library_folder, folder.lstrip("_"))
    targets = extensions()
    packages = [os.path.join(it, *target.split(".")) for target in targets for it in sys.path]
    packages = [package for package in packages if os.path.isdir(package)]
    yield from (os.path.join(package, folder.lstrip("_")) for package in packages)
    # Only Salt can follow an entry point that names a function, and `module_dirs`.
    if len(packages) < len(targets) or any(session.opts.get(key) for key in OTHER_FOLDERS):
        library = session.library()
        yield from library.module_folders(folder) if library is not None else ()


def declares(session: "Session", folder: str, name: str, arguments: List[str]) -> bool:
    if needs_daemon(folder, name):
        return False
    module, _, function = name.partition(".")
    if function.startswith("_"):
        return False
    for searched in _folders(session, folder):
        files = [os.path.join(searched, it) for it in _listed(searched) if it[0] != "_"]
        for path in may_load_as(module, files):
            source = definition(path, function)
            if source is not None and all(_takes(source, it) for it in arguments):
                return True
    return False
