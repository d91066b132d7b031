"""Reads the small files of one repository on the hub, and asks for the size of its large ones.

It streams through huggingface-hub's client instead of calling `hf_hub_download`, which needs a
writable cache, has no cap on size and retries for as long as the environment says.
"""

import json
import os
import time
from collections.abc import Iterator
from contextlib import AbstractContextManager, suppress
from dataclasses import dataclass
from typing import Any

from stowage.api.model_cache import is_commit
from stowage.hub.errors import HubError, outage, refusal, unusable

_LARGEST_FILE_BYTES = 4 * 2**20
# Mirrors answer 403 for a file that they do not hold.
_ABSENT = (403, 404)


class NoSuchFile(HubError):
    """The repository may be there, but the file is not."""


@dataclass(frozen=True, repr=False)
class Repository:
    model_id: str
    revision: str
    token: str | None
    deadline: float

    def has(self, name: str) -> bool:
        with self._request("GET", name) as response:
            return self._found(response)

    def read(self, name: str) -> dict[str, Any]:
        """Empty if there is no such file."""
        with self._request("GET", name) as response:
            return self._parse(name, response) if self._found(response) else {}

    def required(self, name: str) -> tuple[dict[str, Any], str | None]:
        """With the commit that the revision stood for, if the answer tells it."""
        with self._request("GET", name) as response:
            if response.status_code == 200:
                return self._parse(name, response), _commit_of(response)
            error, code = self._refusal(response), response.headers.get("x-error-code", "")
            if response.status_code == 404 and code in ("", "EntryNotFound"):
                raise NoSuchFile(str(error), permanent=True)
            raise error

    def start(self, name: str) -> bytes | None:
        """As much of a file as may be read, or None if there is no such file."""
        with self._request("GET", name) as response:
            return b"".join(self._chunks(response)) if self._found(response) else None

    def size(self, name: str) -> int:
        """0 if there is no such file. The hub tells the size as it redirects to its storage."""
        with self._request("HEAD", name, follow=False) as response:
            stated = response.headers.get("x-linked-size", "")
            if not stated and not response.has_redirect_location:
                return self._length(response)
        if stated.isdecimal():
            return int(stated)
        with self._request("HEAD", name) as response:
            return self._length(response)

    def commit(self, name: str) -> str | None:
        """Some mirrors tell it only in answer to HEAD."""
        with self._request("HEAD", name) as response:
            return _commit_of(response)

    def _length(self, response: Any) -> int:
        length = response.headers.get("content-length", "") if self._found(response) else ""
        return int(length) if length.isdecimal() else 0

    def _found(self, response: Any) -> bool:
        if response.status_code not in (200, *_ABSENT):
            raise self._refusal(response)
        return bool(response.status_code == 200)

    def _refusal(self, response: Any) -> HubError:
        status, code = response.status_code, response.headers.get("x-error-code", "")
        return refusal(status, code, self.model_id, self.revision, has_token=bool(self.token))

    def _chunks(self, response: Any) -> Iterator[bytes]:
        """It stops after the chunk that passes the limit on size."""
        size = 0
        for chunk in response.iter_bytes():
            yield chunk
            if (size := size + len(chunk)) > _LARGEST_FILE_BYTES:
                return
            self._check_time()

    def _check_time(self) -> None:
        if time.monotonic() > self.deadline:
            raise outage(self.model_id, "no answer came in time")

    def _request(
        self, method: str, name: str, *, follow: bool = True
    ) -> AbstractContextManager[Any]:
        from huggingface_hub import get_session

        self._check_time()
        # The library's own headers report on this machine, and cost a request of their own.
        headers = {"user-agent": "stowage", "accept-encoding": "identity"}
        if self.token:
            headers["authorization"] = f"Bearer {self.token}"
        # The caller reports the deadline, so this thread gives up just after it.
        seconds = max(self.deadline - time.monotonic(), 0) + 1
        return get_session().stream(
            method, self._url(name), headers=headers, timeout=seconds, follow_redirects=follow
        )

    def _url(self, name: str) -> str:
        from huggingface_hub import hf_hub_url

        endpoint = os.environ.get("HF_ENDPOINT", "").strip().rstrip("/") or None
        try:
            return hf_hub_url(self.model_id, name, revision=self.revision, endpoint=endpoint)
        except ValueError:
            message = f"{self.model_id!r} is not a hub id, such as Qwen/Qwen3-8B. Check model.id"
            raise HubError(message, permanent=True) from None

    def _parse(self, name: str, response: Any) -> dict[str, Any]:
        body = b"".join(self._chunks(response))
        if len(body) > _LARGEST_FILE_BYTES:
            raise unusable(self.model_id, name, f"is larger than {_LARGEST_FILE_BYTES >> 20} MiB")
        if not body or body.lstrip().startswith(b"<"):  # As from a proxy's log-in page.
            raise outage(self.model_id, f"it sent a web page or nothing in place of {name}")
        with suppress(ValueError, RecursionError):
            if isinstance(parsed := json.loads(body), dict):
                return parsed
        raise unusable(self.model_id, name, "is not a JSON object")


def public_endpoint() -> str | None:
    """HF_ENDPOINT, unless it holds a login, which no Bento's author may see."""
    endpoint = os.environ.get("HF_ENDPOINT", "").strip()
    return endpoint if endpoint and "@" not in endpoint else None


def _commit_of(response: Any) -> str | None:
    commits = (each.headers.get("x-repo-commit", "") for each in (*response.history, response))
    return next(filter(is_commit, commits), None)
