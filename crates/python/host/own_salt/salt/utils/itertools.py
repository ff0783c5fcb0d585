from typing import Iterator, Optional


def split(orig: str, sep: Optional[str] = None) -> Iterator[str]:
    """Like `str.split`, except that a separator at the end of the text gives no empty part."""
    parts = orig.split(sep)
    return iter(parts[:-1] if parts[-1:] == [""] else parts)
