"""What is at hand without the Hub: the user's own cache, which is only read, and firstbad's."""

import contextlib
import json
import os
import re
import secrets
import shutil
import time
from pathlib import Path
from typing import Any

from firstbad.environments import flocks
from firstbad.environments.hub.messages import Repo
from firstbad.model.basics.digests import digest

COMMIT = re.compile(r"[0-9a-f]{40}")


class UsersCache:
    def __init__(self, root: Path) -> None:
        self._root = root

    def commit(self, repo: Repo, ref: str) -> str | None:
        with contextlib.suppress(OSError, ValueError):
            found = COMMIT.search((self._root / repo.folder / "refs" / ref).read_text())
            return found[0] if found else None
        return None

    def file(self, repo: Repo, commit: str, name: str) -> Path | None:
        path = self._root / repo.folder / "snapshots" / commit / name
        return path if os.path.isfile(path) else None

    def files(self, repo: Repo, commit: str) -> dict[str, Path]:
        snapshot = self._root / repo.folder / "snapshots" / commit
        paths = filter(os.path.isfile, sorted(snapshot.rglob("*")))
        return {path.relative_to(snapshot).as_posix(): path for path in paths}

    def lacks(self, repo: Repo, commit: str, name: str) -> bool:
        """Whether it knows that the repo has no such file."""
        return os.path.isfile(self._root / repo.folder / ".no_exist" / commit / name)


def etag_of(path: Path) -> str:
    """Name a file of the user's cache, where links lead to blobs that bear their ETag."""
    return Path(os.readlink(path)).name if path.is_symlink() else digest(path)[:40]


class Shelf:
    """firstbad's own: a folder for each repo, with its downloads and what the Hub said of it."""

    def __init__(self, cache: Path, endpoint: str) -> None:
        self._root, self._endpoint = hub_folder(cache), endpoint

    def path(self, repo: Repo, *key: object) -> Path:
        folder = self._root / repo.folder
        folder.mkdir(0o700, parents=True, exist_ok=True)  # it may be a private model
        os.utime(folder)
        return folder / digest(self._endpoint, key)[:32]

    def recall(self, repo: Repo, *key: object) -> Any:
        with contextlib.suppress(OSError, ValueError):
            return json.loads(self.path(repo, *key).read_bytes())
        return None

    def remember(self, value: object, repo: Repo, *key: object) -> None:
        path = self.path(repo, *key)
        partial = path.with_suffix(f".{secrets.token_hex(4)}")
        partial.write_text(json.dumps(value))
        partial.replace(path)


def hub_folder(cache: Path) -> Path:
    return cache / "hub"


def hub_lock(cache: Path) -> Path:
    """Name the lock that keeps `gc` from the downloads."""
    return cache / "locks" / "hub.use"


def remove_downloads(cache: Path, max_age: float) -> int:
    """Remove the repos that no command has used for so many seconds. Returns their bytes."""
    freed = 0
    with flocks.try_lock(hub_lock(cache)) as idle:
        for folder in hub_folder(cache).glob("*") if idle else ():
            if time.time() - folder.stat().st_mtime >= max_age:
                freed += sum(path.lstat().st_size for path in folder.rglob("*"))
                shutil.rmtree(folder, ignore_errors=True)
    return freed
