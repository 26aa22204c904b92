"""What is at hand without the Hub: the user's own cache, which is only read, and firstbad's."""

import contextlib
import json
import os
import re
import secrets
import shutil
import time
from collections.abc import Mapping
from pathlib import Path, PurePosixPath
from typing import Any
from urllib.parse import parse_qs

from firstbad.environments import flocks
from firstbad.environments.hub.messages import Repo, Request, Route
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


def from_files(route: Route, request: Request, commit: str, files: Mapping[str, Path]) -> object:
    """Return the JSON that answers a call, by the user's files. None if those do not tell."""
    if not files:
        return None
    if route.call == "auth-check":
        return {}
    if route.call == "revision":
        siblings = [{"rfilename": name} for name in files]
        about = {"id": route.repo.name, "modelId": route.repo.name, "sha": commit, "tags": []}
        return about | {"siblings": siblings, "private": False, "downloads": 0, "likes": 0}
    folders = {str(one) for name in files for one in PurePosixPath(name).parents} - {"."}
    entries = {name: {"type": "directory", "oid": commit, "size": 0} for name in sorted(folders)}
    for name, path in files.items():
        entries[name] = {"type": "file", "oid": etag_of(path), "size": path.stat().st_size}
    if route.call == "paths-info":
        is_json = "json" in request.content_type
        asked = (json.loads if is_json else parse_qs)(request.body).get("paths", [])
        names = [name for name in entries if name in ([asked] if isinstance(asked, str) else asked)]
    elif route.call == "tree" and (not route.path or route.path in folders):
        start = f"{route.path}/" if route.path else ""
        is_deep = parse_qs(route.query.lower()).get("recursive") in (["true"], ["1"])
        below = (name for name in entries if name.startswith(start))
        names = [name for name in below if is_deep or "/" not in name.removeprefix(start)]
    else:
        return None
    return [entries[name] | {"path": name} for name in names]
