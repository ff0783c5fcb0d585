"""YAML, which Brine reads and writes because the standard library cannot."""

from typing import Any, Dict, Mapping, Tuple

from salt._brine import call, unsupported
from salt.exceptions import CommandExecutionError

# PyYAML's options, each with the values that describe what Brine's writer does.
_LAYOUT: Dict[str, Tuple[Any, ...]] = {
    "allow_unicode": (True,),
    "default_flow_style": (None, False, True),
    "indent": (None, 2),
    "sort_keys": (True,),
    "width": (None, 80),
}


class YAMLError(Exception):
    """The text is not valid YAML, or the data cannot be written as YAML."""


def safe_load(stream: Any, Loader: Any = None) -> Any:
    if Loader is not None:
        raise unsupported("the YAML option `Loader`")
    text = stream if isinstance(stream, (str, bytes)) else stream.read()
    try:
        return call("slsutil.deserialize", "yaml", text if isinstance(text, str) else text.decode())
    except (CommandExecutionError, UnicodeDecodeError) as error:
        raise YAMLError(str(error)) from None


def safe_dump(data: Any, stream: Any = None, **kwargs: Any) -> Any:
    """Returns `data` as YAML, or writes that to `stream` and returns `None`."""
    for name, value in kwargs.items():
        if value not in _LAYOUT.get(name, ()):
            raise unsupported(f"the YAML option `{name}={value!r}`")
    style = kwargs.get("default_flow_style")
    try:
        text = call("slsutil.serialize", "yaml", _plain(data), default_flow_style=style) + "\n"
    except CommandExecutionError as error:
        raise YAMLError(str(error)) from None
    if stream is None:
        return text
    stream.write(text)
    return None


def _plain(data: Any) -> Any:
    """Returns `data` in the types that Brine's writer has a spelling for."""
    if isinstance(data, Mapping):
        return {_plain(key): _plain(value) for key, value in data.items()}
    if isinstance(data, (list, tuple)):
        return [_plain(item) for item in data]
    if data is None or isinstance(data, (str, int, float)):
        return data
    raise unsupported(f"YAML for the type `{type(data).__name__}`")


load = safe_load
dump = safe_dump
