"""Converting text."""

from contextlib import suppress
from typing import Any, Callable


def to_bytes(s: Any, encoding: Any = None, errors: str = "strict") -> bytes:
    if isinstance(s, str):
        return bytes(_first_that_fits(s.encode, encoding, errors))
    return bytes(_checked(s))


def to_str(s: Any, encoding: Any = None, errors: str = "strict", normalize: bool = False) -> str:
    text: str = s if isinstance(s, str) else _first_that_fits(_checked(s).decode, encoding, errors)
    if normalize:
        import unicodedata

        return unicodedata.normalize("NFC", text)
    return text


to_unicode = to_str


def _checked(data: Any) -> Any:
    if not isinstance(data, (bytes, bytearray)):
        raise TypeError(f"expected text or bytes, and got {type(data).__name__}")
    return data


def _first_that_fits(convert: Callable[[str, str], Any], encoding: Any, errors: str) -> Any:
    """`encoding` is a name or a list of names to try in turn. The default is UTF-8."""
    *earlier, last = encoding if isinstance(encoding, (list, tuple)) else [encoding or "utf-8"]
    for name in earlier:
        with suppress(UnicodeError):
            return convert(name, errors)
    return convert(last, errors)


def to_num(text: Any) -> Any:
    for number in (int, float):
        with suppress(ValueError):
            return number(text)
    return text


def dequote(value: Any) -> Any:
    is_quoted = isinstance(value, str) and value[0] in "'\"" and value.endswith(value[0])
    return value[1:-1] if is_quoted else value


def human_to_bytes(size: Any, default_unit: str = "B", handle_metric: bool = False) -> int:
    """Reads a size such as `1.5G`, or returns 0. With `handle_metric`, `GB` is a power of 1,000."""
    import re

    text = str(size).strip().lower()
    text += default_unit.lower() if re.fullmatch(r"[\d.]+", text) else ""
    match = re.fullmatch(r"(\d+\.?\d*|\.\d+)\s*(?:b|([kmgtpezy])(b|ib)?)", text)
    if not match:
        return 0
    number, prefix, ending = match.groups()
    base = 1000 if handle_metric and ending == "b" else 1024
    return int(to_num(number) * base ** " kmgtpezy".index(prefix or " "))


def get_diff(a: Any, b: Any, *args: Any, **kwargs: Any) -> str:
    """Returns the unified diff of two lists of lines. Bytes that are not UTF-8 read as Latin-1."""
    import difflib

    old, new = ([to_str(line, ["utf-8", "latin-1"]) for line in lines] for lines in (a, b))
    return "".join(difflib.unified_diff(old, new, *args, **kwargs))
