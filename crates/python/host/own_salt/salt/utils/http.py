"""HTTP requests, as Salt makes them with its default backend, Tornado.

Brine's function `http.query` is no use here: it fails on an error status, which modules inspect.
"""

from typing import Any, Dict, Optional, Tuple
from urllib.parse import urlencode, urljoin, urlsplit

from salt._brine import unsupported
from salt.utils import json, yaml
from salt.utils.stringutils import to_bytes
from salt.version import __version__

_MAX_REDIRECTS = 5
# Salt acts on these keywords. It ignores any that it does not know, such as `timeout`.
_UNSUPPORTED = """
    auth cookies data_file decode_out formdata handle header_callback header_file headers_out
    persist_session stream streaming_callback test text_out
"""


class _Headers(Dict[str, str]):
    """A response's headers. The keys are in Title-Case, and a look-up may be in any case."""

    def __getitem__(self, name: str) -> str:
        return super().__getitem__(name.title())

    def __contains__(self, name: object) -> bool:
        return super().__contains__(str(name).title())

    def get(self, name: str, default: Any = None) -> Any:
        return super().get(name.title(), default)


def query(
    url: str,
    method: str = "GET",
    params: Any = None,
    data: Any = None,
    *,
    header_dict: Any = None,
    header_list: Any = None,
    username: Optional[str] = None,
    password: Optional[str] = None,
    decode: bool = False,
    decode_type: str = "auto",
    status: bool = False,
    headers: bool = False,
    text: bool = False,
    opts: Any = None,
    agent: str = f"Salt/{__version__} http.query()",
    raise_error: bool = True,
    decode_body: bool = True,
    **kwargs: Any,
) -> Dict[str, Any]:
    """Returns a map with the response's `body`. A failure raises nothing, and sets `error`."""
    from http.client import HTTPException

    # A keyword such as `verify_ssl` or `backend` overrides the setting of the same name.
    settings = {**(opts or {}), **{k: v for k, v in kwargs.items() if v is not None}}
    refused = [name for name in _UNSUPPORTED.split() if kwargs.get(name)]
    refused += ["backend"] if settings.get("backend", "tornado") != "tornado" else []
    refused += ["proxy_host"] if settings.get("proxy_host") else []
    if refused:
        raise unsupported(f"`{refused[0]}` in `salt.utils.http.query`")

    if params:
        parts = urlsplit(url)
        both = "&".join(filter(None, [parts.query, urlencode(params)]))
        url = parts._replace(query=both).geturl()
    body = None if data is None else to_bytes(urlencode(data) if isinstance(data, dict) else data)
    sent = _request_headers(url, header_dict, header_list, username, password)
    sent["User-Agent"] = agent
    if method == "POST":
        sent.setdefault("Content-Type", "application/x-www-form-urlencoded")

    try:
        response, content = _follow(url, method, sent, body, settings)
    except (OSError, HTTPException) as error:
        return _failure(error, status)

    is_text = response.headers.get_content_maintype() == "text"
    charset = is_text and response.headers.get_content_charset()
    page: Any = content.decode(charset or "utf-8") if charset or decode_body else content
    if raise_error and not 200 <= response.status < 300:
        problem = f"HTTP {response.status}: {response.reason}"
        return {"status": response.status, "error": problem, "body": page}

    received = _Headers(
        (k.title(), ",".join(response.headers.get_all(k))) for k in response.headers
    )
    result = {"body": page}
    for key, is_wanted, value in (
        ("status", status, response.status),
        ("headers", headers, received),
        ("text", text, page),
    ):
        if is_wanted:
            result[key] = value
    if decode:
        result.update(_decoded(page, decode_type, received.get("Content-Type", "json")))
    return result


def _request_headers(
    url: str, by_name: Any, lines: Any, username: Optional[str], password: Optional[str]
) -> Dict[str, Any]:
    import base64

    # As in Salt, a value in `header_list` ends at its first colon.
    pairs = [[part.strip() for part in line.split(":")[:2]] for line in lines or () if ":" in line]
    headers = {name.title(): value for name, value in [*(by_name or {}).items(), *pairs]}
    parts = urlsplit(url)
    if parts.username is not None:
        username, password = parts.username, parts.password
    if username is not None:
        credentials = base64.b64encode(f"{username}:{password or ''}".encode())
        headers["Authorization"] = "Basic " + credentials.decode()
    return headers


def _follow(
    url: str, method: str, headers: Dict[str, Any], body: Optional[bytes], settings: Any
) -> Tuple[Any, bytes]:
    """Makes a request and follows redirects. Returns the last response and its content."""
    response, content = _exchange(url, method, headers, body, settings)
    for _ in range(_MAX_REDIRECTS):
        location = response.getheader("Location")
        if response.status not in (301, 302, 303, 307, 308) or not location:
            break
        previous, url = url, urljoin(url, location)
        dropped = ["Host"]
        # Credentials are meant for one scheme, host and port.
        if urlsplit(url)[:2] != urlsplit(previous)[:2]:
            dropped += ["Authorization", "Cookie"]
        is_see_other = response.status == 303 and method != "HEAD"
        if is_see_other or (response.status in (301, 302) and method == "POST"):
            method, body = "GET", None
            dropped += ["Content-Encoding", "Content-Length", "Content-Type"]
        headers = {name: value for name, value in headers.items() if name not in dropped}
        response, content = _exchange(url, method, headers, body, settings)
    return response, content


def _exchange(
    url: str, method: str, headers: Dict[str, Any], body: Optional[bytes], settings: Any
) -> Tuple[Any, bytes]:
    from contextlib import closing
    from http.client import HTTPConnection, HTTPSConnection

    parts = urlsplit(url)
    server = parts.netloc.rpartition("@")[2]
    if parts.scheme not in ("http", "https") or not server:
        raise ValueError("the URL must start with http:// or https:// and a host")
    tls = _tls(settings) if parts.scheme == "https" else None
    connection = HTTPSConnection(server, context=tls) if tls else HTTPConnection(server)
    timeout = settings.get("http_request_timeout", 3600)
    connection.timeout = min(settings.get("http_connect_timeout", 20), timeout)
    with closing(connection):
        connection.connect()
        connection.sock.settimeout(timeout)
        target = (parts.path or "/") + ("?" + parts.query if parts.query else "")
        connection.request(method, target, body, headers)
        response = connection.getresponse()
        return response, response.read()


def _tls(settings: Any) -> Any:
    import ssl

    context = ssl.create_default_context(cafile=settings.get("ca_bundle"))
    if settings.get("verify_ssl") is False:
        context.check_hostname = False
        context.verify_mode = ssl.CERT_NONE
    cert = settings.get("cert")
    if cert:
        context.load_cert_chain(*([cert] if isinstance(cert, str) else cert))
    return context


def _failure(error: Exception, with_status: bool) -> Dict[str, Any]:
    import socket
    from http.client import HTTPException

    # 599 is Tornado's status for a server that was too slow, or that hung up.
    if isinstance(error, (socket.timeout, HTTPException)):
        return {"status": 599, "error": str(error)}
    return {"status": 0, "error": str(error)} if with_status else {"error": str(error)}


def _decoded(page: Any, form: str, content_type: str) -> Dict[str, Any]:
    if form == "auto":
        form = next((each for each in ("xml", "json", "yaml") if each in content_type), "plain")
    if form == "xml":
        raise unsupported("the decoding of XML in `salt.utils.http.query`")
    if form in ("json", "yaml"):
        return {"dict": json.loads(page) if form == "json" else yaml.safe_load(page)}
    if form == "plain":
        return {"text": page}
    return {"error": f"`decode_type` must be auto, json, yaml or plain, and is {form!r}"}
