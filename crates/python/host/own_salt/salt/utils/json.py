"""JSON as in the standard library, except that text outside ASCII is written unescaped."""

import json
from typing import IO, Any

JSONEncoder = json.JSONEncoder
load = json.load
loads = json.loads


def dump(obj: Any, fp: IO[str], **kwargs: Any) -> None:
    fp.write(dumps(obj, **kwargs))


def dumps(obj: Any, *, ensure_ascii: bool = False, **kwargs: Any) -> str:
    return json.dumps(obj, ensure_ascii=ensure_ascii, **kwargs)


def find_json(s: str) -> Any:
    """Returns the first JSON map or list in a text, such as a command's output with warnings."""
    for start in (index for index, character in enumerate(s) if character in "[{"):
        try:
            return json.JSONDecoder().raw_decode(s, start)[0]
        except ValueError:
            continue
    raise ValueError("the text has no JSON map or list")
