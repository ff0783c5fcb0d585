"""Gives Salt's file client Brine's file server, in place of a connection to a Salt master."""

import stat
from typing import Any, Dict, List, Optional

from .. import api

PIECE = 1 << 20


class _Server:
    """Answers what Salt's file client would ask its master."""

    auth = ""

    def __init__(self, hash_type: str) -> None:
        self._hash_type = hash_type
        # The copy in Brine's cache of the file that is being downloaded.
        self._copy = ""

    def send(self, load: Dict[str, Any], **_: Any) -> Any:
        return getattr(self, load["cmd"], self._unknown)(load)

    def close(self) -> None:
        pass

    def _unknown(self, load: Dict[str, Any]) -> None:
        raise api.failure(f"{load['cmd']} needs a Salt master, and Brine has none")

    def _find(self, load: Dict[str, Any]) -> Optional[Dict[str, Any]]:
        path = load["path"].lstrip("|/")
        found: Optional[Dict[str, Any]] = api.ask("find_file", saltenv=load["saltenv"], path=path)[
            "value"
        ]
        return found

    def _fetch(self, load: Dict[str, Any]) -> str:
        path = load["path"].lstrip("|/")
        return str(api.ask("fetch_file", saltenv=load["saltenv"], path=path)["value"])

    def _file_hash(self, load: Dict[str, Any]) -> Any:
        found = self._find(load)
        if found is None:
            return ""
        if self._hash_type == "sha256":
            return {"hsum": found["sha256"], "hash_type": "sha256"}
        import hashlib

        digest = hashlib.new(self._hash_type)
        with open(self._fetch(load), "rb") as file:
            for piece in iter(lambda: file.read(PIECE), b""):
                digest.update(piece)
        return {"hsum": digest.hexdigest(), "hash_type": self._hash_type}

    def _file_find(self, load: Dict[str, Any]) -> Dict[str, Any]:
        found = self._find(load)
        if found is None:
            return {"path": "", "rel": ""}
        status = [stat.S_IFREG | found["mode"], 0, 0, 1, 0, 0, found["size"], 0, 0, 0]
        return {"path": load["path"], "rel": load["path"], "stat": status}

    def _serve_file(self, load: Dict[str, Any]) -> Dict[str, Any]:
        if load["loc"] == 0:
            self._copy = self._fetch(load)
        with open(self._copy, "rb") as file:
            file.seek(load["loc"])
            return {"data": file.read(PIECE), "dest": load["path"].lstrip("|/")}

    def _list(self, load: Dict[str, Any], kind: str) -> List[str]:
        prefix = load.get("prefix", "").strip("/")
        paths: List[str] = api.ask("list_files", saltenv=load["saltenv"], prefix=prefix)["value"][
            kind
        ]
        return paths

    def _file_list(self, load: Dict[str, Any]) -> List[str]:
        return self._list(load, "files")

    def _dir_list(self, load: Dict[str, Any]) -> List[str]:
        return self._list(load, "folders")

    def _file_list_emptydirs(self, load: Dict[str, Any]) -> List[str]:
        folders = self._dir_list(load)
        parents = {path.rpartition("/")[0] for path in folders + self._file_list(load)}
        return [folder for folder in folders if folder not in parents]

    def _symlink_list(self, _: Dict[str, Any]) -> Dict[str, str]:
        """Brine serves what a link leads to, and lists no link."""
        return {}


def connect(fileclient: Any) -> None:
    """Makes every client of `salt.fileclient` use Brine, whichever module creates it."""

    class Client(fileclient.RemoteClient):  # type: ignore[misc]
        channel = auth = None

        def __init__(self, opts: Dict[str, Any]) -> None:
            self.opts = opts
            self.channel = _Server(opts["hash_type"])

        @property
        def utils(self) -> Any:
            """Salt's client makes this loader at once, though only `s3://` needs it."""
            return fileclient.salt.loader.utils(self.opts)

        def destroy(self) -> None:
            pass

    fileclient.get_file_client = lambda opts, *args, **kwargs: Client(opts)
