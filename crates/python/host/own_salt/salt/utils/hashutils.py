"""Digests and Base64. Each function takes text or bytes, and a digest is in hexadecimal."""

import base64
import hashlib
from typing import Union

from salt.utils.stringutils import to_bytes

_Data = Union[str, bytes]


def base64_b64encode(instr: _Data) -> str:
    return base64.b64encode(to_bytes(instr)).decode()


def base64_b64decode(instr: _Data) -> _Data:
    """Returns text if the data is UTF-8, and otherwise bytes."""
    data = base64.b64decode(to_bytes(instr))
    try:
        return data.decode()
    except UnicodeDecodeError:
        return data


def md5_digest(instr: _Data) -> str:
    return hashlib.md5(to_bytes(instr)).hexdigest()


def sha1_digest(instr: _Data) -> str:
    return hashlib.sha1(to_bytes(instr)).hexdigest()


def sha256_digest(instr: _Data) -> str:
    return hashlib.sha256(to_bytes(instr)).hexdigest()


def sha512_digest(instr: _Data) -> str:
    return hashlib.sha512(to_bytes(instr)).hexdigest()


def get_hash(path: str, form: str = "sha256", chunk_size: int = 65536) -> str:
    digest = hashlib.new(form)
    with open(path, "rb") as file:
        for chunk in iter(lambda: file.read(chunk_size), b""):
            digest.update(chunk)
    return digest.hexdigest()
