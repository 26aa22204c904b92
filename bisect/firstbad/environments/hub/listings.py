"""Describe a repo by the files that the user's cache has of it, when the Hub cannot be asked."""

import json
from collections.abc import Mapping
from pathlib import Path, PurePosixPath
from urllib.parse import parse_qs

from firstbad.environments.hub.messages import Request, Route
from firstbad.environments.hub.shelves import etag_of


def from_files(route: Route, request: Request, commit: str, files: Mapping[str, Path]) -> object:
    """Return the JSON that answers a call; None if the files do not tell."""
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
