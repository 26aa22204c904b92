"""Ask the real Hub, with the user's login."""

import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

import requests

from firstbad.environments.hub.access import Access
from firstbad.model.basics.text import one_line, without_credentials

_SECONDS = (10, 120)
"""To connect, and between two bytes."""
_PAUSES = (0.5, 2.0)
_MOST_REDIRECTS = 10


class Unavailable(Exception):
    """The Hub does not give something. The message says why."""

    def __init__(self, why: str, status: int = 403, code: str = "") -> None:
        super().__init__(why)
        self.status, self.code = status, code


@dataclass(frozen=True)
class About:
    """What the Hub says of a file."""

    commit: str
    etag: str = ""
    """Empty if the repo has no such file."""
    size: int = 0


class Upstream:
    def __init__(self, access: Access, pause: Callable[[float], None] = time.sleep) -> None:
        self._access, self._pause = access, pause
        self.silence = "the Hub is set to offline" if access.offline else ""
        """Why it is not asked, or no longer."""

    def ask(self, method: str, target: str, **options: Any) -> requests.Response:
        """Return a response that is a success, a redirect or a 404. Raises Unavailable."""
        if self.silence:
            raise Unavailable(self.silence)
        url = target if "://" in target[:8] else self._access.endpoint + target
        headers = {"Accept-Encoding": "identity", **options.pop("headers", {})}
        # Given as `auth`, the token is not replaced by one in ~/.netrc.
        is_the_hub = url.startswith(f"{self._access.endpoint}/")
        login = self._log_in if is_the_hub and self._access.token else None
        for pause in (*_PAUSES, None):
            try:
                response = requests.request(
                    method, url, headers=headers, auth=login, timeout=_SECONDS, **options
                )
            except requests.RequestException as error:
                if pause is None or isinstance(error, requests.ConnectTimeout):
                    place = without_credentials(self._access.endpoint)
                    self.silence = f"{place} cannot be reached ({type(error).__name__})"
                    raise Unavailable(self.silence) from None
            else:
                is_temporary = response.status_code >= 500 or response.status_code == 429
                if pause is None or not is_temporary:
                    break
            self._pause(pause)
        if not response.ok and response.status_code != 404:
            raise self.refusal(response)
        return response

    def about(self, target: str) -> About:
        """Follow a file's redirects until its size is told. `commit` may be empty."""
        said: dict[str, str] = {}
        for _ in range(_MOST_REDIRECTS):
            response = self.ask("HEAD", target, allow_redirects=False)
            said |= {name.lower(): value for name, value in response.headers.items()}
            if "x-linked-size" in said or not (response.next and response.next.url):
                break
            target = response.next.url
        commit = said.get("x-repo-commit", "")
        if response.status_code == 404:
            if said.get("x-error-code", "EntryNotFound") != "EntryNotFound":
                raise self.refusal(response)
            return About(commit)
        etag = said.get("x-linked-etag") or said.get("etag") or "unknown"
        if not (size := said.get("x-linked-size") or said.get("content-length", "")).isdecimal():
            raise Unavailable("the Hub does not tell its size")
        return About(commit, etag.removeprefix("W/").strip('"'), int(size))

    def refusal(self, response: requests.Response) -> Unavailable:
        status, code = response.status_code, response.headers.get("X-Error-Code", "")
        who = "your login" if self._access.token else "you (you are not logged in)"
        reasons: Mapping[object, str] = {
            "GatedRepo": f"it is gated, and not open to {who}",
            "RevisionNotFound": "it has no such revision",
            401: f"it does not exist, or is not open to {who}",
            403: f"it is not open to {who}",
            404: f"it does not exist, or is not open to {who}",
        }
        why = reasons.get(code) or reasons.get(status) or one_line(response.reason)
        # A client would try for minutes after a server's error, which has been done here.
        shown = status if status in reasons else 403
        return Unavailable(f"{why}; the Hub answers {status}", shown, code)

    def _log_in(self, request: requests.PreparedRequest) -> requests.PreparedRequest:
        request.headers["Authorization"] = f"Bearer {self._access.token}"
        return request
