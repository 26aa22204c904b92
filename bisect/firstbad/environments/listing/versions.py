"""Pick releases by version, and write the requirement that avoids some."""

import re
from collections.abc import Collection, Sequence
from itertools import groupby

from packaging.specifiers import SpecifierSet
from packaging.version import InvalidVersion, Version

from firstbad.model.errors import BadInput
from firstbad.model.packages.candidate import Candidate

LATEST = "latest"


def parse_version(text: str) -> Version | None:
    try:
        return Version(text)
    except InvalidVersion:
        return None


def find(releases: Sequence[Candidate], version: str, what: str, pre: bool = False) -> Candidate:
    """Find the release that `4.41`, `v4.41` or `4.41.0` names, or `latest`. Errors name `what`.

    With `pre`, the latest may be a pre-release.
    """
    if version == LATEST:
        offered = [release for release in releases if not release.yanked]
        return eligible(offered or releases, pre)[-1]
    try:
        wanted = Version(version.removeprefix("=="))
    except ValueError:
        raise BadInput(
            f"{what}: {version!r} is not a version. "
            f"The newest {releases[-1].package} is {releases[-1].version}."
        ) from None
    for release in releases:
        if Version(release.version) == wanted:
            return release
    before = [r.version for r in releases if Version(r.version) < wanted][-1:]
    after = [r.version for r in releases if Version(r.version) > wanted][:1]
    raise BadInput(
        f"{what}: {releases[0].package} has no release {version}. "
        f"Nearest: {' and '.join(before + after)}."
    )


def device_of(version: str) -> str | None:
    """Return what a build is for, such as `cu126` for 2.6.0+cu126."""
    found = re.search(r"\+(cpu|cu\d|cuda|rocm|xpu).*", version)
    return found[0][1:] if found else None


def eligible(releases: Sequence[Candidate], pre: bool, *named: Candidate | None) -> list[Candidate]:
    """Drop pre-releases, unless they are asked for or named, or there is nothing else."""
    kept = [r for r in releases if pre or r in named or not Version(r.version).is_prerelease]
    return kept or list(releases)


def matching(releases: Sequence[Candidate], spec: str, pre: bool) -> list[Candidate]:
    """Select releases by a specifier (`>=4.40,<4.42`), a list (`4.40.2,4.41`) or `all`."""
    words = [word.strip() for word in spec.split(",") if word.strip()]
    if words in (["all"], ["*"]):
        return eligible(releases, pre)
    if words and all(re.fullmatch(rf"[vV]?\d[\w.!+-]*|{LATEST}", word) for word in words):
        named = [find(releases, word, "--versions", pre) for word in words]
        return [release for release in releases if release in named]
    try:
        specifier = SpecifierSet(",".join(re.sub(r"^(?=[vV]?\d)", "==", word) for word in words))
        pre = pre or bool(specifier.prereleases)
    except ValueError:
        raise BadInput(
            f"--versions: {spec!r} is not a range. Write it as '>=4.40,<4.42', '4.41.*' or 'all'."
        ) from None
    chosen = [r for r in eligible(releases, pre) if specifier.contains(r.version, prereleases=True)]
    if not chosen:
        raise BadInput(
            f"--versions: no release of {releases[0].package} matches {spec!r}. "
            f"They run from {releases[0].version} to {releases[-1].version}."
        )
    return chosen


def line_start(releases: Sequence[Candidate]) -> int:
    """Find where the last release's own line, such as 5.1.x, begins."""
    return max(new_lines(releases), default=0)


def new_lines(releases: Sequence[Candidate]) -> frozenset[int]:
    """Find each release that is of another line than the one before it."""
    lines = [_line(release) for release in releases]
    return frozenset(at for at in range(1, len(lines)) if lines[at] != lines[at - 1])


def requirement_avoiding(releases: Sequence[Candidate], avoided: Collection[str]) -> str:
    """Write a requirement that admits all `releases` (oldest first) but the `avoided`."""
    kept = list(releases)
    # Where the newest is affected, the next may well be too.
    while kept and kept[-1].version in avoided:
        kept.pop()
    clauses = []
    lines = [list(line) for _, line in groupby(kept, key=_line)]
    for line in lines:
        gone = [release.version for release in line if release.version in avoided]
        whole = len(gone) == len(line) > 1
        clauses += [f"!={_line(line[0])}.*"] if whole else [f"!={version}" for version in gone]
    if len(kept) < len(releases):
        clauses.append(f"<{releases[len(kept)].version}")
    return releases[0].package + ",".join(clauses)


def _line(release: Candidate) -> str:
    version = Version(release.version)
    return f"{f'{version.epoch}!' if version.epoch else ''}{version.major}.{version.minor}"
