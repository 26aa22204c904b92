"""Download each of the Hub's files once, while the probe that asked for it reads along."""

import contextlib
import threading
from collections.abc import Callable
from pathlib import Path

import requests

from firstbad.environments import flocks
from firstbad.environments.hub.upstream import Unavailable, Upstream

Progress = Callable[[str, int, int], None]
"""Is told a file's name, the bytes that have come, and its size."""

_TRIES = 4
_CHUNK = 1 << 20


class Blobs:
    def __init__(self, upstream: Upstream, progress: Progress, pause: Callable[[float], None]):
        self._upstream, self._progress, self._pause = upstream, progress, pause
        self._begun: set[Path] = set()
        self._failed: dict[Path, Unavailable] = {}

    def get(self, path: Path, target: str, name: str, span: range, size: int) -> Path:
        """Return the file that has these bytes, or is getting them. Raises Unavailable."""
        if path in self._failed:
            raise self._failed[path]
        if path.exists():
            return path
        if path not in self._begun:
            self._begun.add(path)
            work = (path, target, name, span, size)
            threading.Thread(target=self._download, args=work, daemon=True).start()
        return _partial(path)

    def _download(self, path: Path, target: str, name: str, span: range, size: int) -> None:
        try:
            with flocks.lock(path.with_suffix(".lock"), pause=self._pause):
                for _ in range(_TRIES):
                    if path.exists():
                        return
                    with contextlib.suppress(requests.RequestException):
                        if self._go_on(_partial(path), target, name, span, size):
                            _partial(path).replace(path)
                if not path.exists():
                    raise Unavailable("its download breaks off")
        except Unavailable as failure:
            self._failed[path] = failure
        except OSError as error:
            self._failed[path] = Unavailable(f"{path.parent}: {error.strerror}")
        except KeyboardInterrupt:
            self._failed[path] = Unavailable("the command has ended")

    def _go_on(self, partial: Path, target: str, name: str, span: range, size: int) -> bool:
        """Add what is missing, also after an interrupted command. Say whether it is whole."""
        with partial.open("ab", buffering=0) as file:
            if (first := span.start + file.tell()) >= span.stop:
                return first == span.stop
            is_part = (first, span.stop) != (0, size)
            headers = {"Range": f"bytes={first}-{span.stop - 1}"} if is_part else {}
            with self._upstream.ask("GET", target, headers=headers, stream=True) as response:
                if not response.ok:
                    raise self._upstream.refusal(response)
                at = first if response.status_code == 206 else 0
                for chunk in response.iter_content(_CHUNK):
                    self._pause(0)
                    wanted = chunk[max(first - at, 0) : span.stop - at]
                    while wanted:
                        wanted = wanted[file.write(wanted) :]
                    self._progress(name, file.tell(), len(span))
                    if (at := at + len(chunk)) >= span.stop:
                        break
            return file.tell() == len(span)


def _partial(path: Path) -> Path:
    return path.with_suffix(".partial")
