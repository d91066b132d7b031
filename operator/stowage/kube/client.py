"""A thin, thread-safe API client that returns raw JSON.

The official client's typed models take about 800 us to decode a pod; callers here decode only
the fields that they need, with msgspec.
"""

import threading
from collections import Counter
from collections.abc import Callable, Iterator, Mapping
from concurrent.futures import Future
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import partial
from itertools import chain
from pathlib import Path
from typing import Any
from urllib.parse import urlencode

import msgspec
import urllib3
from kubernetes.client.rest import RESTClientObject

from stowage.errors import InputError, StowageError
from stowage.kube.credentials import authorization, load_configuration, without_login

_TIMEOUT = urllib3.Timeout(connect=5, read=30)
# The API server ends a write after 34 s, and its answer names the webhook that kept it waiting.
_WRITE_TIMEOUT = urllib3.Timeout(connect=5, read=40)
_PAGE_SIZE = 2500

Query = Mapping[str, str | int]


class ApiError(StowageError):
    """The API server refused a request, or (with status 0) gave no answer."""

    def __init__(self, status: int, message: str) -> None:
        super().__init__(message)
        self.status = status

    @property
    def outcome_unknown(self) -> bool:
        """Whether a write that ended in this error may still have happened."""
        return self.status == 0 or self.status >= 500

    @property
    def rejected(self) -> bool:
        """Whether validation, admission or RBAC refused it, so that a retry would fail alike."""
        return self.status in (400, 403, 422)


@dataclass(frozen=True)
class Request:
    """What is asked of the API server. Equal requests can share an answer."""

    method: str
    path: str
    query: str = ""
    body: bytes | None = None
    dry_run: bool = False

    @property
    def writes(self) -> bool:
        return self.method != "GET" and not self.dry_run


class _ListMetadata(msgspec.Struct, rename={"token": "continue", "version": "resourceVersion"}):
    version: str = ""
    token: str = ""


class Page(msgspec.Struct):
    """One page of a list, with its items not yet decoded."""

    metadata: _ListMetadata
    items: list[msgspec.Raw] | None = None


class Client:
    """Sends requests to paths from `stowage.kube.kinds`. Every failure is an `ApiError`.

    `requests` counts the responses by method and status. Every request but a watch passes through
    `dispatch`, with the function that sends it. The controller replaces it to limit its waits.
    """

    def __init__(self, kubeconfig: Path | None = None, context: str | None = None) -> None:
        self._load = partial(load_configuration, kubeconfig, context)
        self._may_write: Callable[[], bool] = lambda: True
        self.configuration = self._load()
        self.configuration.connection_pool_maxsize = 320
        self.dispatch: Callable[[Request, Callable[[], Any]], Any] = lambda _, send: send()
        self.requests: Counter[tuple[str, int]] = Counter()
        self._pool = RESTClientObject(self.configuration).pool_manager

    def write_only_while(self, condition: Callable[[], bool]) -> None:
        """While `condition` is false, writes are not sent and fail with status 429."""
        self._may_write = condition

    def reload_credentials(self) -> None:
        with suppress(InputError):
            self.configuration = self._load()

    def get(self, path: str, query: Query | None = None) -> Any:
        return msgspec.json.decode(self._send("GET", path, query=query))

    def text(self, path: str, query: Query | None = None, *, seconds: float = 30) -> str:
        """Gets a response that is not JSON, such as a pod's log."""
        timeout = urllib3.Timeout(connect=5, read=seconds)
        return self._send("GET", path, query=query, timeout=timeout).decode(errors="replace")

    def find(self, path: str) -> Any:
        """Like `get`, but None if there is no such object."""
        try:
            return self.get(path)
        except ApiError as error:
            if error.status == 404:
                return None
            raise

    def create(self, path: str, body: object, query: Query | None = None) -> Any:
        return msgspec.json.decode(self._send("POST", path, body=body, query=query))

    def replace(self, path: str, body: object) -> Any:
        return msgspec.json.decode(self._send("PUT", path, body=body))

    def patch(self, path: str, body: object) -> Any:
        """Sends a list as a JSON patch, and anything else as a merge patch."""
        style = "json-patch" if isinstance(body, list) else "merge-patch"
        return msgspec.json.decode(self._send("PATCH", path, body=body, style=style))

    def delete(self, path: str, **options: object) -> None:
        """Deletes an object if it exists. `options` are the fields of DeleteOptions."""
        try:
            self._send("DELETE", path, body={"propagationPolicy": "Background", **options})
        except ApiError as error:
            if error.status != 404:
                raise

    def pages(self, path: str, query: Query | None = None) -> Iterator[Page]:
        """The pages of one list. The next page is fetched while the caller reads this one."""

        def fetch(paging: Query) -> Page:
            data = self._send("GET", path, query={**paging, "limit": _PAGE_SIZE})
            return msgspec.json.decode(data, type=Page)

        page = fetch(query or {})
        # The continue token includes the resourceVersion, so later pages must not send one.
        rest = {k: v for k, v in (query or {}).items() if not k.startswith("resourceVersion")}
        while page.metadata.token:
            following = _begin(partial(fetch, {**rest, "continue": page.metadata.token}))
            yield page
            page = following.result()
        yield page

    def pages_in_advance(self, path: str, query: Query) -> Iterator[Page]:
        """As `pages`, but the first two are fetched from now on, before the caller reads any."""
        pages = self.pages(path, query)
        return chain(map(Future.result, [_begin(partial(next, pages))]), pages)

    def watch(self, path: str, query: Query, *, seconds: int) -> Iterator[bytes]:
        """The lines of a watch, which the server ends after `seconds`."""
        response = self._open(
            Request("GET", path, urlencode({**query, "watch": 1, "timeoutSeconds": seconds})),
            timeout=urllib3.Timeout(connect=5, read=seconds + 15),
            preload_content=False,
        )
        try:
            with self._reaching():
                rest = b""
                for chunk in response.stream(None):
                    *lines, rest = (rest + chunk).split(b"\n")
                    yield from filter(None, lines)
        finally:
            response.close()
            response.release_conn()

    def _send(
        self,
        method: str,
        path: str,
        *,
        query: Query | None = None,
        body: object = None,
        style: str | None = None,
        timeout: urllib3.Timeout | None = None,
    ) -> bytes:
        encoded = None if body is None else msgspec.json.encode(body)
        request = Request(method, path, urlencode(query or {}), encoded, "dryRun" in (query or {}))
        limit = timeout or (_TIMEOUT if method == "GET" else _WRITE_TIMEOUT)
        data: bytes = self.dispatch(
            request, lambda: self._open(request, style=style, timeout=limit).data
        )
        return data

    def _open(
        self,
        request: Request,
        *,
        timeout: urllib3.Timeout,
        style: str | None = None,
        preload_content: bool = True,
    ) -> urllib3.BaseHTTPResponse:
        method, path, query = request.method, request.path, request.query
        if method != "GET" and not self._may_write():
            raise ApiError(
                429, "this process is stopping or is not the leader, so it may not write"
            )
        headers = {
            "Accept": "application/json",
            "Content-Type": f"application/{style}+json" if style else "application/json",
            "User-Agent": "stowage",
            # Compression would buffer a watch's events, so only other requests accept it.
            "Accept-Encoding": "gzip" if preload_content else "identity",
        }

        def attempt() -> urllib3.BaseHTTPResponse:
            if token := authorization(self.configuration):
                headers["Authorization"] = token
            response: urllib3.BaseHTTPResponse = self._pool.urlopen(
                method,
                self._server + path + (f"?{query}" if query else ""),
                body=request.body,
                headers=headers,
                timeout=timeout,
                retries=False,
                preload_content=preload_content,
            )
            self.requests[method, response.status] += 1
            return response

        with self._reaching():
            response = attempt()
            if response.status == 401:  # The token may have been rotated.
                response.drain_conn()
                self.reload_credentials()
                response = attempt()
            if response.status >= 300:
                raise ApiError(response.status, _explain(response, f"{method} {path}"))
        return response

    @property
    def _server(self) -> str:
        """The login cannot be removed when loading: each read of the token sets `host` again."""
        return without_login(self.configuration.host)

    @contextmanager
    def _reaching(self) -> Iterator[None]:
        try:
            yield
        except (urllib3.exceptions.HTTPError, OSError) as error:
            message = f"no answer from the API server at {self._server}: {error}"
            raise ApiError(0, message) from error


def _begin(fetch: Callable[[], Page]) -> Future[Page]:
    """Fetches on a daemon thread. An executor's thread would delay the process's exit."""
    page: Future[Page] = Future()

    def run() -> None:
        try:
            page.set_result(fetch())
        except Exception as error:
            page.set_exception(error)

    threading.Thread(target=run, daemon=True).start()
    return page


def _explain(response: urllib3.BaseHTTPResponse, request: str) -> str:
    try:
        return str(msgspec.json.decode(response.data)["message"])
    except (msgspec.DecodeError, KeyError, TypeError):
        return f"{request}: {response.status} {response.reason}"
