"""An execution module that calls everything in Brine's own `salt` package.

`run` must return the same with that package as with Salt 3008's library, on Python 3.6 and later.
Annotations are in quotes where Python 3.6 could not evaluate them.
"""

import builtins
import collections
import contextlib
import datetime
import fcntl
import functools
import importlib
import io
import json
import os
import socket
import threading
import types
from collections.abc import Callable, Iterator
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path
from typing import Any, ClassVar

import salt._compat
import salt.exceptions
import salt.serializers.json
import salt.serializers.yaml
import salt.utils.decorators.jinja
import salt.utils.decorators.path
import salt.version


def run(folder: str) -> "dict[str, Any]":
    """Returns each case's result, or its exception's type. It writes only inside `folder`."""
    cases = _Cases(os.path.join(folder, "own_salt"))
    os.mkdir(cases.folder)
    try:
        with _utils("files").set_umask(0o022):
            for subject in _SUBJECTS:
                subject(cases)
    finally:
        _utils("files").rm_rf(cases.folder)
    return cases.results


class _Cases:
    def __init__(self, folder: str) -> None:
        self.folder = folder
        self.results: dict[str, Any] = {}
        # Text that differs between runs, and what stands for it in the results.
        self.variables = {folder: "FOLDER"}

    def path(self, name: str, content: "bytes | None" = None) -> str:
        path = Path(self.folder, name)
        if content is not None:
            path.write_bytes(content)
        return str(path)

    def check(self, label: str, function: "Callable[..., Any]", *args: Any, **kwargs: Any) -> None:
        """Records one call, under a name that shows its arguments."""
        name = self._text(f"{label} {_plain(args)} {_plain(kwargs)}")
        while name in self.results:
            name += " again"
        try:
            self.results[name] = self._text(repr(_plain(function(*args, **kwargs))))
        except Exception as error:  # noqa: BLE001 (the exception is the result)
            self.results[name] = "raises " + type(error).__name__

    def of(self, module: str) -> "Callable[..., None]":
        """Returns a `check` that takes the name of a function in `salt.utils.MODULE`."""

        def check(function: str, *args: Any, **kwargs: Any) -> None:
            self.check(f"{module}.{function}", getattr(_utils(module), function), *args, **kwargs)

        return check

    def _text(self, text: str) -> str:
        for variable, name in self.variables.items():
            text = text.replace(variable, name)
        return text


def _utils(module: str) -> Any:
    return importlib.import_module("salt.utils." + module)


def _plain(value: Any) -> Any:
    """Returns a copy whose `repr` is the same in each run and in each version of Python."""
    if isinstance(value, dict):
        return {key: _plain(value[key]) for key in sorted(value, key=repr)}
    if isinstance(value, set):
        return ("set", sorted(value))
    if isinstance(value, tuple):
        return tuple(map(_plain, value))
    if isinstance(value, (list, Iterator)) and not isinstance(value, io.IOBase):
        return list(map(_plain, value))
    if value is None or isinstance(value, (str, bytes, bytearray, int, float)):
        return value
    return "<" + getattr(value, "__name__", type(value).__name__) + ">"


def _exceptions(cases: _Cases) -> None:
    def describe(name: str, *args: Any, **kwargs: Any) -> Any:
        error = getattr(salt.exceptions, name)(*args, **kwargs)
        return str(error), vars(error), salt.exceptions.get_error_message(error)

    check = functools.partial(cases.check, "exceptions", describe)
    for name, kind in vars(salt.exceptions).items():
        if isinstance(kind, type) and issubclass(kind, BaseException):
            cases.check("exceptions: bases of " + name, kind.mro)
            check(name, *{"FileLockError": ["m", 5], "GitLockError": [2, "m"]}.get(name, ["m"]))
    nested = {"z": [1, "a\nb", [None, [2.5]], {"k": ""}], "changes": {"a": {}, 1: b"x"}}
    ordered = collections.OrderedDict([("b", True), ("a", ())])
    for message in ("", "failed", "failed!", b"bytes", 7, ["list"]):
        check("SaltException", message)
        for info in (None, {}, "text\n", ["a"], nested, ordered, {"changes": {"a": 1}}):
            check("CommandExecutionError", message=message, info=info)
    for line in (None, 1, 6, 7, 9, 10, 15, 16):
        check("SaltRenderError", "bad", line, "\n".join("abcdefghijklmno"), trace="trace")
    check("SaltException")
    check("SaltSystemExit", 3, "m")
    check("SaltClientTimeout", "m", jid="1")
    check("SaltCloudSystemExit", "m", exit_code=4)


def _constants(cases: _Cases) -> None:
    cases.check("version", lambda: (salt.version.__version__, salt.version.__version_info__))
    cases.check("ipaddress", lambda: str(salt._compat.ipaddress.ip_network("10.0.0.0/30")[1]))
    cases.check("odict", lambda: _utils("odict").OrderedDict is collections.OrderedDict)
    for name in ("linux", "windows", "darwin", "freebsd", "netbsd", "openbsd", "sunos", "aix"):
        cases.of("platform")("is_" + name)
    cases.of("platform")("is_proxy")


def _args(cases: _Cases) -> None:
    def sample(a: int, b: int = 2, *rest: int, c: int = 3, **more: int) -> None: ...

    check = cases.of("args")
    check("clean_kwargs", a=1, _b=2, __pub_jid=3)
    for invalid in ({"a": 1, "b": None}, ["a", "b"], {}):
        check("invalid_kwargs", invalid, raise_exc=False)
    check("invalid_kwargs", ["a"])
    for function in (sample, functools.wraps(sample)(lambda: None), lambda: None, 5):
        check("get_function_argspec", function)
    check("get_function_argspec", sample, is_class_method=True)
    for value in ("a 'b c' d", "a, b,,c ", "'open", "", 5, [" a", 1]):
        check("shlex_split", value)
        check("split_input", value)
    check("shlex_split", "a 'b c'", posix=False)
    check("split_input", "1, 2", mapper=int)
    calls = ["f()", "a.b(1, 'x y', k=v, e=)", "f([1, (2)], k={a=1})", r"f('it\'s') x", "f(a,,b)"]
    for text in [*calls, "", "f", "(a)", "f(a", "f([a)", "f(a])", "f('a)"]:
        check("parse_function", text)


def _data(cases: _Cases) -> None:
    check = cases.of("data")
    tree = {"a": {"b": [10, {"c": None}, {0: "zero"}]}, 80: "port", True: "yes", "s": "text"}
    paths = ["a:b", "a:b:c", "a:b:0", "a:b:1", "a:b:-3", "a:b:9", "a:b:x", "80", "true", "s:x"]
    for path in [*paths, "", "a:x", "["]:
        check("traverse_dict", tree, path, "default")
        check("traverse_dict_and_list", tree, path, "default")
    for parts in (80, ["a", "b", 1], ("a", "x"), []):
        check("traverse_dict_and_list", tree, parts)
    check("traverse_dict_and_list", tree, "a/b/c", "default", delimiter="/")
    check("compare_dicts", {"a": 1, "b": 2, "c": 3, "e": ""}, {"a": 1, "b": 4, "d": 5})
    check("compare_dicts")
    for new in ([1, 2], [2, 3, 3], []):
        check("compare_lists", [1, 2], new)

    mixed = {b"k": [b"\xc3\xa9", (bytearray(b"t"), 1)], "n": None, "e": "e\u0301"}
    check("decode", mixed)
    check("decode", mixed, preserve_tuples=True, normalize=True, to_str=True)
    check("decode", [datetime.datetime(2020, 1, 2)])
    for options in ({}, {"keep": True}, {"errors": "replace"}, {"encoding": "latin-1"}):
        check("decode", [b"\xff"], **options)
    cases.check("data.decode: class", type, _utils("data").decode(collections.OrderedDict()))

    for value in (None, True, 0, 2, -1, 0.5, "0.5", "1", "0", "True", "yes", "", [], [0], b"1"):
        check("is_true", value)
    for flags in ([], [0, 1], [1, "a"]):
        check("exactly_one", flags)
    nested = [{"a": [{"b": 1}]}, {"c": 2}]
    data: Any
    for data in (["a", 1, {"b": 2}], nested, [{"a": 1, "b": 2}], [[1]], [], {}, "[a, {b: 1}]", "["):
        check("is_dictlist", data)
        check("repack_dictlist", data)
    check("repack_dictlist", nested, strict=True)
    check("repack_dictlist", nested, recurse=True)
    check("repack_dictlist", ["a", {"b": 1}], key_cb=str.upper, val_cb=lambda *pair: pair)


def _maps(cases: _Cases) -> None:
    def pair() -> Any:
        return (
            {"same": 1, "n": 1, "gone": 1, "l": [1, 2], "m": {"a": 1, "l": [1], "x": 0}, "s": 1},
            {"same": 1, "n": 2, "more": 1, "l": [2, 3, 3], "m": {"a": 1, "l": [2], "y": {"z": 1}}},
        )

    def changing(function: str, first: Any, second: Any, **kwargs: Any) -> Any:
        result = getattr(_utils("dictupdate"), function)(first, second, **kwargs)
        return result, list(result), result is first, first, second

    check = functools.partial(cases.check, "dictupdate", changing)
    for merge_lists in (False, True):
        check("update", *pair(), merge_lists=merge_lists)
        check("update", *pair(), merge_lists=merge_lists, recursive_update=False)
        check("update", {"l": []}, {"l": {}}, merge_lists=merge_lists, strict=True)
        check("merge_recurse", *pair(), merge_lists=merge_lists)
        for strategy in ("smart", "recurse", "overwrite", "list", "none", "unknown"):
            check("merge", *pair(), merge_lists=merge_lists, strategy=strategy)
    check("update", {}, None)
    for path in ("n", "m:a", "l:a:b", "new:"):
        cases.of("dictupdate")("set_dict_key_value", pair()[0], path, 9)
    cases.of("dictupdate")("set_dict_key_value", {}, "a/b", 9, delimiter="/", ordered_dict=True)

    def shallow(*maps: Any) -> Any:
        diff = _utils("dictdiffer").diff(*maps)
        return diff.added(), diff.removed(), diff.changed(), diff.unchanged()

    def recursive(*args: Any) -> Any:
        diff = _utils("dictdiffer").recursive_diff(*args)
        paths = diff.added(), diff.removed(separator="/"), diff.changed()
        return diff.diffs, diff.old_values, diff.new_values, paths

    grown = ({"a": {"b": 1}, "s": 1}, {"a": {"b": 1, "c": 2}, "s": {"t": {"u": 1}}})
    for maps in (pair(), grown, grown[::-1], ({}, {})):
        cases.check("dictdiffer.diff", shallow, *maps)
        cases.check("dictdiffer.recursive_diff", recursive, *maps)
        cases.check("dictdiffer.recursive_diff", recursive, *maps, False)
        cases.of("dictdiffer")("deep_diff", *maps)
        cases.of("dictdiffer")("deep_diff", *maps, ignore=["l", "c"])


def _depends(cases: _Cases) -> None:
    def survivors(name: str, *dependencies: Any, **params: Any) -> Any:
        # `Depends` reads the name and the globals of the module that applies it.
        scope: dict[str, Any] = {
            "__name__": "cases.loaded.module." + name,
            "__func_alias__": {"list_": "list"},
            "decorator": _utils("decorators").depends(*dependencies, **params),
            "library": types.SimpleNamespace(__version__="1.10"),
            "HAS_LIBRARY": False,
        }
        exec("@decorator\ndef list_(): return 'own'", scope)  # noqa: S102
        functions = {name + ".list": scope["list_"], name + ".other": str}
        _utils("decorators").Depends.enforce_dependencies(functions, "states", name)
        untouched = len(functions)
        _utils("decorators").Depends.enforce_dependencies(functions, "module", name)
        return untouched, {key: function() for key, function in functions.items()}

    def check(*dependencies: Any, **params: Any) -> None:
        cases.check("depends", survivors, f"m{next(numbers)}", *dependencies, **params)

    numbers = iter(range(100))
    for dependency in (True, False, "library", "absent", "HAS_LIBRARY"):
        check(dependency)
        check("library", dependency, fallback_function=lambda: "fallback")
    for version in ("1.9", "1.10", "2"):
        check("library", version=version)
    for command in ("true", "sh -c 'exit 3'", cases.path("absent")):
        check(command, retcode=3)
        check(command, nonzero_retcode=True)
        check(command, nonzero_retcode=False)


def _decorators(cases: _Cases) -> None:
    def sample(first: int, second: int = 2) -> Any:
        """Its help."""
        return first, second, globals().get("MARK")

    def describe(function: Any) -> Any:
        return function.__name__, function.__doc__, function(1)

    counter = iter(range(100))
    cached = _utils("decorators").memoize(lambda *args, **kwargs: next(counter))
    for argument in (1, "1", [1], [1], 2):
        cases.check("memoize", cached, argument)
        cases.check("memoize", cached, key=argument)

    jinja = salt.utils.decorators.jinja
    for decorator, registry in (
        (jinja.jinja_filter, jinja.JinjaFilter.salt_jinja_filters),
        (jinja.jinja_test, jinja.JinjaTest.salt_jinja_tests),
        (jinja.jinja_global, jinja.JinjaGlobal.salt_jinja_globals),
    ):
        returned = [decorator()(sample), decorator("own")(sample), decorator("own")(describe)]
        cases.check("jinja", list, [*returned, registry.pop("sample"), registry.pop("own")])

    path = salt.utils.decorators.path
    for program in ("sh", "no-such-program"):
        cases.check("decorators.which " + program, describe, path.which(program)(sample))
        cases.check("decorators.which_bin " + program, path.which_bin(["-", program])(sample), 1)

    copies = _utils("functools")
    cases.check("alias_function", describe, copies.alias_function(sample, "alias"))
    cases.check("alias_function", describe, copies.alias_function(sample, "alias", "Other help."))
    cases.check("namespaced_function", describe, copies.namespaced_function(sample, {"MARK": 5}))


def _files(cases: _Cases) -> None:
    def written(opener: Any, name: str, content: Any, *args: Any, **kwargs: Any) -> Any:
        with opener(cases.path(name), *args, **kwargs) as file:
            file.write(content)
        return Path(cases.path(name)).read_bytes(), oct(os.stat(cases.path(name)).st_mode)

    def read(*args: Any, **kwargs: Any) -> Any:
        with files.fopen(*args, **kwargs) as file:
            return file.read()

    def take_lock(mode: str, lock: int) -> None:
        with files.flopen(text, mode), open(text) as other:
            fcntl.flock(other, lock | fcntl.LOCK_NB)

    def replace_and_fail() -> None:
        with atomic_open(text) as file:
            file.write("lost")
            raise KeyError

    files, check = _utils("files"), cases.of("files")
    atomic_open = _utils("atomicfile").atomic_open
    text = cases.path("text", "é\r\n".encode())
    for options in ({}, {"mode": "rb"}, {"binary": True}, {"encoding": "latin-1"}):
        cases.check("fopen", read, text, **options)
    cases.check("fopen", read, text, "rt", binary=True)
    cases.check("fopen", read, cases.path("absent"))
    cases.check("fopen", read, 1)
    cases.check("fopen", written, files.fopen, "a", "é\n", "w", newline="\r\n")
    cases.check("flopen", written, files.flopen, "a", "more\n", "a")
    cases.check("fpopen", written, files.fpopen, "b", b"x", "wb", mode=0o600, uid=os.geteuid())
    for mode in "ra":
        cases.check("flopen", take_lock, mode, fcntl.LOCK_SH)
        cases.check("flopen", take_lock, mode, fcntl.LOCK_EX)
    cases.check("atomic_open", written, atomic_open, "b", b"keeps the mode", "wb")
    cases.check("atomic_open", written, atomic_open, "c", "new\r\n")
    cases.check("atomic_open", written, atomic_open, "c", "more", "a")
    cases.check("atomic_open", replace_and_fail)
    cases.check("atomic_open", lambda: (read(text), sorted(os.listdir(cases.folder))))

    made = Path(files.mkstemp(".x", dir=cases.folder))
    cases.check("mkstemp", list, [made.name.startswith(files.TEMPFILE_PREFIX), made.suffix])
    descriptor, name = files.mkstemp(prefix="own", dir=cases.folder, close_fd=False)
    cases.check("mkstemp", lambda: (Path(name).name[:3], oct(os.fstat(descriptor).st_mode)))
    os.close(descriptor)
    for mask in (0o077, None):
        with files.set_umask(mask):
            check("get_umask")
    for permissions in (None, 644, "0644", "0o755", "'600'", "02775", 0, "keep"):
        check("normalize_mode", permissions)

    os.makedirs(cases.path("tree/inner"))
    os.symlink("tree", cases.path("link"))
    cases.of("path")("os_walk", cases.path("tree"), topdown=False)
    for function in ("islink", "readlink"):
        cases.of("path")(function, cases.path("link"))
        cases.of("path")(function, text)
    removals = {"remove": "a a tree", "safe_rm": "b b tree", "rm_rf": "c c link tree"}
    for function, names in removals.items():
        for name in names.split():
            check(function, cases.path(name))
            cases.check("exists", os.path.lexists, cases.path(name))


def _paths(cases: _Cases) -> None:
    check = cases.of("path")
    for parts in ([], ["a"], ["/a/", "/b", "../c"], ["", "b"], [b"a", "b//"], ["/", "/"]):
        check("join", *parts)
    check("join", "a", "b", use_posixpath=True)
    os.chmod(cases.path("program", b""), 0o755)
    cases.path("not-a-program", b"")
    previous = os.environ["PATH"]
    os.environ["PATH"] = cases.folder + "/"
    try:
        for name in ("program", cases.path("program"), "not-a-program", "sh", ".", "", None):
            check("which", name)
            check("which_bin", name)
            check("which_bin", ["absent", name])
    finally:
        os.environ["PATH"] = previous


def _text(cases: _Cases) -> None:
    check = cases.of("stringutils")
    value: Any
    for value in ("é", "e\u0301", "é".encode(), b"\xff", bytearray(b"a"), 1, None):
        for function in ("to_bytes", "to_str", "to_unicode"):
            check(function, value)
            check(function, value, ["ascii", "latin-1"])
            check(function, value, "ascii", "replace")
        check("to_str", value, normalize=True)
    for value in ("1", "-1.5", "1e3", "x", "'a'", '"a"', "'a\"", "", 2.5, None):
        check("to_num", value)
        check("dequote", value)
    for size in (5, "1.5G", "2 kb", "2KiB", "3b", ".5m", "1x", "G", "", "1.2.3", "-1"):
        check("human_to_bytes", size)
        check("human_to_bytes", size, default_unit="MB", handle_metric=True)
    check("get_diff", ["a\n", b"\xff\n"], ["a\n", "b\n"], "old", "new", n=0)
    for value in ("", " a  b ", "a\n\nb\n", "\n", "a"):
        cases.of("itertools")("split", value)
        cases.of("itertools")("split", value, "\n")

    check = cases.of("hashutils")
    for value in ("é", b"\xff", 1):
        for digest in ("md5", "sha1", "sha256", "sha512"):
            check(digest + "_digest", value)
        check("base64_b64encode", value)
    for value in ("w6k=", b"/w==", "a"):
        check("base64_b64decode", value)
    check("get_hash", cases.path("hashed", b"content"))
    check("get_hash", cases.path("hashed"), "md5", chunk_size=2)
    check("get_hash", cases.path("hashed"), "unknown")
    check("get_hash", cases.path("absent"))


def _versions(cases: _Cases) -> None:
    def order(first: str, second: str) -> Any:
        version = _utils("versions").LooseVersion(first)
        return str(version), version.version, version < second, version == second, version >= second

    check = cases.of("versions")
    versions = ["1.9", "1.10", "1.10.0", "1.010", "1.10rc1", "1.10-RC_2", "2:0.1"]
    for first in versions:
        for second in versions:
            cases.check("LooseVersion", order, first, second)
            check("version_cmp", first, second)
        check("version_cmp", first, 1.9, ignore_epoch=True)
    check("version_cmp", "", "1")
    for operator in ("<", "<=", "==", "!=", ">=", ">", "~"):
        for second in ("1", "2", "3", ""):
            check("compare", "2", operator, second)
        check("compare", "1", operator, "1", cmp_func=lambda *_, ignore_epoch: -5)


def _host(cases: _Cases) -> None:
    check = cases.of("user")
    check("get_user")
    for name in (None, "root", "no-such-name"):
        check("get_uid", name)
        check("get_gid", name)
    for name in ("root", "no-such-name"):
        check("get_group_list", name)
        check("get_group_list", name, include_default=False)

    check = cases.of("network")
    cases.check("network.interfaces", lambda: _utils("network").interfaces()["lo"]["inet"][0])
    known = {
        "lo": {"inet": [{"address": "127.0.0.1"}], "inet6": [{"address": "::1"}]},
        "eth0": {"inet": [{"address": "10.0.0.10"}], "inet6": [{"address": "fd00:0::2"}]},
        "eth1": {"secondary": [{"type": "inet", "address": "10.0.0.9"}]},
    }
    for function in ("ip_addrs", "ip_addrs6"):
        check(function, "lo", include_loopback=True)
        for names in (None, "eth*", "lo, eth1", ["eth0"], "absent"):
            check(function, names, interface_data=known)
            check(function, names, True, known)
    for address in ("10.0.0.1", "fd00::1", "10.0.0.1/8", "10.0.0.256", "name", "", 1):
        for function in ("is_ip", "is_ipv4", "is_ipv6"):
            check(function, address)
        check("in_subnet", "10.0.0.0/8", address)
        check("calc_net", address)
        check("calc_net", address, "255.255.0.0")
    check("in_subnet", "10.0.0.0/8", ["11.0.0.1", "10.0.0.1"])
    check("in_subnet", "10.0.0.1/8", "10.0.0.1")
    check("in_subnet", "127.0.0.0/8")
    # A literal address and an empty label are both settled without a name server.
    check("host_to_ips", "127.0.0.1")
    check("host_to_ips", "a..b")


def _formats(cases: _Cases) -> None:
    def streamed(dump: Any, stream: Any, *args: Any, **kwargs: Any) -> Any:
        return dump(*args, stream, **kwargs), stream.getvalue()

    def load_yaml(source: Any) -> Any:
        try:
            return yaml.safe_load(source)
        except yaml.YAMLError:
            return "raises a YAMLError"

    yaml, check = _utils("yaml"), cases.of("json")
    serializers = {"json": salt.serializers.json, "yaml": salt.serializers.yaml}
    data = {"b": [1, 2.5, None], "a": {"t": ("yes", "1", ""), "s": "two\nlines", "e": {}}}
    for value in (data, "é", {1}):
        check("dumps", value)
        check("dumps", value, ensure_ascii=True, indent=1, sort_keys=True)
        cases.check("json.dump", streamed, _utils("json").dump, io.StringIO(), value)
        cases.check("serializers.json", serializers["json"].serialize, value, sort_keys=True)
    cases.check("serializers.json", serializers["json"].serialize, data, fp=io.StringIO())
    cases.check("json.JSONEncoder", _utils("json").JSONEncoder().encode, "é")
    for text in ('{"a": [1]}', 'warning [x]\n{"a": 1} end', "{", "1"):
        check("find_json", text)
        check("loads", text.encode())
        check("load", io.StringIO(text))
        for name, serializer in serializers.items():
            if name == "json" or "warning" not in text:
                for source in (text, text.encode(), io.StringIO(text)):
                    cases.check("serializers." + name, serializer.deserialize, source)

    document: Any
    for document in (data, {443: "a", 80: ["word " * 30]}, [], "text", 1, None):
        for options in ({}, {"default_flow_style": False}, {"default_flow_style": True}):
            cases.of("yaml")("safe_dump", document, **options)
            cases.check("serializers.yaml", serializers["yaml"].serialize, document, **options)
    cases.of("yaml")("dump", {"é": [1]}, indent=2, width=80, sort_keys=True, allow_unicode=True)
    cases.check("yaml.safe_dump", streamed, yaml.safe_dump, io.StringIO(), {"a": ["é"]})
    typed = "{80: a, yes: 0644, d: 2020-01-02, f: 1.10, n: ~}"
    for text in (typed, "a: &x {k: é}\nb: {<<: *x}", "", "a: [", "a: 1\na: 2", "a\n---\nb"):
        for source in (text, text.encode(), io.StringIO(text)):
            cases.check("yaml.safe_load", load_yaml, source)
    cases.of("yaml")("load", "[a]")


class _Handler(BaseHTTPRequestHandler):
    """Echoes the request, unless the path is in `PAGES`. A path that is a number is the status."""

    PAGES: ClassVar = {
        "/yaml": ("application/yaml", b"a: [1]"),
        "/latin": ("text/plain; charset=latin-1", b"\xe9"),
        "/bytes": ("application/octet-stream", b"\xff"),
    }

    def do_GET(self) -> None:
        body = self.rfile.read(int(self.headers.get("Content-Length", 0))).decode()
        names = ("Authorization", "Content-Type", "User-Agent", "X-Own")
        echo = [self.command, self.path, body, [self.headers[name] for name in names]]
        default = ("application/json", json.dumps(echo).encode())
        content_type, content = self.PAGES.get(self.path, default)
        if self.path == "/hang-up":
            return
        status = "302" if self.path == "/loop" else self.path[1:]
        self.send_response_only(int(status) if status.isdigit() else 200)
        next_page = "/loop" if self.path == "/loop" else self.headers.get("X-Next", "/echo")
        self.send_header("location", next_page)
        self.send_header("content-type", content_type)
        self.send_header("x-twice", "1")
        self.send_header("x-twice", "2")
        self.end_headers()
        self.wfile.write(b"" if self.command == "HEAD" else content)

    do_HEAD = do_POST = do_PUT = do_DELETE = do_GET


@contextlib.contextmanager
def _server() -> "Iterator[str]":
    with HTTPServer(("127.0.0.1", 0), _Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        try:
            yield f"127.0.0.1:{server.server_port}"
        finally:
            server.shutdown()


def _http(cases: _Cases) -> None:
    def query(url: str, *args: Any, **kwargs: Any) -> Any:
        # Without `opts`, Salt would read this host's minion config.
        kwargs.setdefault("opts", {})
        result = _utils("http").query(url, *args, **kwargs)
        if "headers" in result:
            headers = result["headers"]
            found = headers["x-TWICE"], headers.get("content-type"), "location" in headers
            result["headers"] = dict(headers), found
        # Only the errors for a status have the same words in both packages.
        if not result.get("error", "HTTP").startswith("HTTP") or result.get("status") == 599:
            result["error"] = "some text"
        return result

    check = functools.partial(cases.check, "http.query", query)
    with _server() as address:
        cases.variables[address] = "SERVER"
        url = "http://" + address
        check(url, status=True, headers=True, text=True, timeout=5, verify_ssl=False)
        check(url + "/echo?a=1", params={"b": "c d&"}, agent="own", header_dict={"x-own": "1"})
        check(url, header_list=["X-Own: a:b", "ignored"], username="user", password="é")
        check(f"http://user:secret@{address}")
        for method in ("POST", "PUT", "DELETE", "HEAD"):
            check(url, method)
        for data in ("é", b"bytes", {"a": "b c"}):
            check(url, "POST", data=data)
        check(url, "POST", data="{}", header_dict={"Content-Type": "application/json"})
        for path in ("201", "301", "302", "303", "307", "308", "404", "500", "loop", "hang-up"):
            check(f"{url}/{path}", username="user", password="secret")
            check(f"{url}/{path}", "POST", data="a", status=True, raise_error=False)
            check(f"{url}/{path}", "PUT", data="a", decode=True)
        for path in ("echo", "yaml", "latin", "bytes"):
            check(f"{url}/{path}", decode=True)
            check(f"{url}/{path}", decode_body=False)
        with _server() as other:
            cases.variables[other] = "OTHER"
            elsewhere = {"X-Next": f"http://{other}/echo"}
            check(url + "/302", header_dict=elsewhere, username="user", password="secret")
        for form in ("json", "yaml", "plain", "unknown"):
            check(url + "/yaml", decode=True, decode_type=form)
    with socket.socket() as silent:
        silent.bind(("127.0.0.1", 0))
        url = f"http://127.0.0.1:{silent.getsockname()[1]}"
        cases.variables[url] = "SILENT"
        check(url)
        check(url, status=True)
        silent.listen(1)
        check(url, opts={"http_request_timeout": 0.1})
    check("no-scheme")


_SUBJECTS = (
    _exceptions,
    _constants,
    _args,
    _data,
    _maps,
    _depends,
    _decorators,
    _files,
    _paths,
    _text,
    _versions,
    _host,
    _formats,
    _http,
)


def run_own() -> "dict[str, bool]":
    """The cases that Salt cannot be compared with. Each must be true with Brine's own package."""
    return {**_refusals(), **_six()}


def _refusals() -> "dict[str, bool]":
    def is_refused(word: str, function: Any, *args: Any, **kwargs: Any) -> "dict[str, bool]":
        try:
            function(*args, **kwargs)
        except NotImplementedError as error:
            return {"refuses " + word: word in str(error)}
        return {"refuses " + word: False}

    yaml, query = _utils("yaml"), _utils("http").query
    differ = _utils("dictdiffer").recursive_diff
    with _server() as address:
        url = "http://" + address
        return {
            **is_refused("cookies", query, url, cookies=True),
            **is_refused("backend", query, url, backend="requests"),
            **is_refused("proxy_host", query, url, opts={"proxy_host": "127.0.0.1"}),
            **is_refused("XML", query, url, decode=True, decode_type="xml"),
            **is_refused("sort_keys", yaml.safe_dump, {}, sort_keys=False),
            **is_refused("indent", salt.serializers.yaml.serialize, {}, indent=4),
            **is_refused("set", yaml.safe_dump, {1}),
            **is_refused("Loader", yaml.load, "", Loader=object),
            **is_refused("version", salt.serializers.yaml.deserialize, "", version=1),
            **is_refused("aggregate", _utils("dictupdate").merge, {}, {}, renderer="yamlex"),
            **is_refused("list_dict_matchers", differ, {}, {}, list_dict_matchers=["name"]),
        }


def _six() -> "dict[str, bool]":
    """Salt has had no `salt.ext.six` since 3006."""

    def moved(module: str) -> Any:
        return importlib.import_module("salt.ext.six.moves" + module)

    six: Any = importlib.import_module("salt.ext.six")
    results = {
        "version": (six.PY2, six.PY3) == (False, True),
        "types": (six.string_types, six.integer_types) == ((str,), (int,)),
        "text": (six.text_type, six.binary_type) == (str, bytes),
        "streams": (six.StringIO, six.BytesIO) == (io.StringIO, io.BytesIO),
        "iteritems": next(six.iteritems({1: 2})) == (1, 2),
        "iterkeys": next(six.iterkeys({1: 2})) == 1,
        "itervalues": next(six.itervalues({1: 2})) == 2,
        "xrange": moved("").xrange is range,
        "zip_longest": list(moved("").zip_longest([1], [])) == [(1, None)],
        "reduce": moved("").reduce is functools.reduce,
        "reload_module": moved("").reload_module is importlib.reload,
        "StringIO": moved("").StringIO is moved("").cStringIO is io.StringIO,
        "configparser": issubclass(
            moved(".configparser").NoSectionError, moved(".configparser").Error
        ),
        "http_client": moved(".http_client").OK == 200
        and callable(moved(".http_client").HTTPConnection),
        "urllib.parse": moved(".urllib.parse").urlparse("a://b/c").path == "/c",
        "urllib.request": callable(moved(".urllib.request").urlopen),
        "urllib.error": issubclass(moved(".urllib.error").URLError, OSError),
    }
    for name in ("filter", "map", "range", "zip"):
        results[name] = getattr(moved(""), name) is getattr(builtins, name)

    meta = type("Meta", (type,), {})
    rebuilt: Any = six.add_metaclass(meta)(type("Slotted", (), {"__slots__": "a", "b": 1}))
    results["add_metaclass"] = rebuilt().b == 1 and type(rebuilt) is meta
    try:
        six.raise_from(KeyError(), OSError())
    except KeyError as error:
        results["raise_from"] = isinstance(error.__cause__, OSError)
    return results
