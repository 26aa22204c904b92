"""Make a commit's wheel without a build, by laying its Python files over another commit's.

A build can read anything, and may write the commit's name into the wheel. So such a wheel only
steers a search, and `is_the_same` holds it against the real one before an answer rests on it.
"""

import base64
import csv
import hashlib
import io
import re
import zipfile
from collections import Counter
from collections.abc import Iterator, Mapping
from pathlib import PurePosixPath

from firstbad.environments.source.git import Repository
from firstbad.environments.source.wheels import Wheels, is_pure
from firstbad.environments.temporary import temporary_folder
from firstbad.model.basics.paths import path_of
from firstbad.model.packages.candidate import Candidate

_NO_INPUT = re.compile(r"(^|/)(tests?|docs?|examples?|benchmarks?)/|^\.|\.(md|rst)$")
Files = dict[str, bytes]


def laid_over(
    built: Candidate, commit: str, repository: Repository, wheels: Wheels
) -> Candidate | None:
    """`built` is the wheel of another commit. None if more than its Python files has changed."""
    files = _files_of(built)
    before, after = _tree(repository, built.version), _tree(repository, commit)
    if (home := _home(files, before)) is None:
        return None
    packages = tuple({home + re.sub(r"/.*", "/", name) for name in files if name.endswith(".py")})
    changed = [path for path in before.keys() | after.keys() if before.get(path) != after.get(path)]
    own = {path: path.removeprefix(home) for path in changed if path.startswith(packages)}
    if any(_may_be_an_input(path, home, is_pure(built)) for path in changed if path not in own):
        return None
    if not all(_is_only_copied(name, before.get(path), files) for path, name in own.items()):
        return None
    written = _contents(repository, commit, [path for path in own if path in after])
    for path, name in own.items():
        files.pop(name, None)
        if path in after:
            files[name] = written.get(path, b"")
            if _blob(files[name]) != after[path]:  # as for a link, or under a filter of git's
                return None
    return _packed(files, built, wheels)


def is_the_same(wheel: Candidate, other: Candidate) -> bool:
    """Whether they have the same files, but for the description, which is mostly the README."""
    ours, theirs = (
        {
            name: content.partition(b"\n\n")[0] if name.endswith("-info/METADATA") else content
            for name, content in _files_of(one).items()
        }
        for one in (wheel, other)
    )
    return ours == theirs


def _may_be_an_input(path: str, home: str, of_a_pure_wheel: bool) -> bool:
    """Say so of a file outside the package. For a pure wheel, those are the project's top files."""
    is_on_top = PurePosixPath(home).is_relative_to(PurePosixPath(path).parent)
    return not _NO_INPUT.search(path) and (is_on_top or not of_a_pure_wheel)


def _is_only_copied(name: str, blob: str | None, files: Files) -> bool:
    """Whether the build puts a file of the package into the wheel as it is, or would a new one."""
    stem = name.removesuffix("py")
    is_compiled = any(one.startswith(stem) and one.endswith(".so") for one in files)
    shipped = _blob(files[name]) if name in files else None
    return name.endswith(".py") and not is_compiled and blob == shipped


def _home(files: Files, tree: Mapping[str, str]) -> str | None:
    """Find the folder of the repository that most of the wheel's files come from, such as src/."""
    names = {_blob(content): name for name, content in files.items() if content}
    found = ((path, names[blob]) for path, blob in tree.items() if blob in names)
    homes = Counter(
        path.removesuffix(name) for path, name in found if f"/{path}".endswith(f"/{name}")
    )
    return max(sorted(homes), key=homes.__getitem__, default=None)


def _tree(repository: Repository, commit: str) -> dict[str, str]:
    """Map each path of a commit to the hash of its content."""
    entries = repository.git("ls-tree", "-r", "-z", commit).split("\0")[:-1]
    return {path: about.split()[2] for about, path in (one.split("\t", 1) for one in entries)}


def _contents(repository: Repository, commit: str, paths: list[str]) -> Files:
    if not paths:
        return {}
    with temporary_folder("layer") as folder:
        named = (f":(literal){path}" for path in paths)
        repository.git("archive", "--format=zip", "-0", "-o", folder / "files", commit, *named)
        with zipfile.ZipFile(folder / "files") as archive:
            return {name: archive.read(name) for name in archive.namelist()}


def _blob(content: bytes) -> str:
    return hashlib.sha1(b"blob %d\0%s" % (len(content), content)).hexdigest()


def _files_of(wheel: Candidate) -> Files:
    """Read all but its list of files."""
    with zipfile.ZipFile(path_of(wheel.wheel or "")) as archive:
        names = (name for name in archive.namelist() if not name.endswith(("/", "-info/RECORD")))
        return {name: archive.read(name) for name in names}


def _packed(files: Files, like: Candidate, wheels: Wheels) -> Candidate:
    """The same files give the same bytes, so that stored runs are found again."""
    info = next(one for one in files if re.fullmatch(r"[^/]+\.dist-info/METADATA", one))
    record, listed = info.replace("METADATA", "RECORD"), io.StringIO()
    csv.writer(listed).writerows([*_entries(files), (record, "", "")])
    original = path_of(like.wheel or "")
    with zipfile.ZipFile(original) as archive:
        modes = {one.filename: one.external_attr for one in archive.infolist()}
    with temporary_folder("wheel") as folder:
        with zipfile.ZipFile(folder / original.name, "w") as archive:
            for name, content in sorted({**files, record: listed.getvalue().encode()}.items()):
                member = zipfile.ZipInfo(name)
                member.external_attr = modes.get(name, modes[info])
                archive.writestr(member, content, zipfile.ZIP_DEFLATED, compresslevel=1)
        return wheels.from_file(folder / original.name)


def _entries(files: Files) -> Iterator[tuple[str, str, int]]:
    for name, content in sorted(files.items()):
        sha256 = base64.urlsafe_b64encode(hashlib.sha256(content).digest()).rstrip(b"=")
        yield name, f"sha256={sha256.decode()}", len(content)
