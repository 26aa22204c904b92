"""Seeded histories of a package whose truth is known, with the traps that real ones have."""

import random
from dataclasses import dataclass

from support.wrappers import WRAPPERS

# B is the user's bug, and b the same after a refactoring. The rest are in its way.
CODE = {
    ".": "def work(): pass",
    "B": "def work(): train()\ndef train():\n    raise OSError('worker exited with code 139')",
    "b": "def work(): fit()\ndef fit():\n    raise OSError('worker exited with code 139')",
    "L": "def work(): setup()\ndef setup():\n    raise OSError('worker exited with code 2')",
    "T": "def work(config): pass",
    "I": "from os import nope",
    "u": "",
}
HAS_BUG = "Bb"
SECOND_BUGS, BROKEN = "LT", "Iu"


@dataclass(frozen=True)
class Release:
    version: str
    letter: str
    day: int


@dataclass(frozen=True)
class History:
    releases: list[Release]
    """Of `lib`, by version."""
    origin: Release
    """The first to have the bug; with a companion, the first on whose day the companion had."""
    bad: Release
    companion: tuple[str, str] | None
    """What plug 1 and plug 2 require. Then the bug is plug 2's, and every `lib` is fine."""
    wrapper: str
    command: str
    flags: tuple[str, ...]
    traps: tuple[str, ...]

    def letter(self, version):
        return next(one.letter for one in self.releases if one.version == version)

    def publish(self, index):
        for one in self.releases:
            requires = ["not-on-the-index"] if one.letter == "u" else []
            code = CODE[one.letter]
            if self.companion:
                code, requires = "def work(): import plug; plug.work()", []
            index.add("lib", one.version, code, day=one.day, requires=requires)
        if self.companion:
            old, new = self.companion
            index.add("plug", "1", CODE["."], requires=[old])
            index.add("plug", "2", CODE["B"], day=self.origin.day, requires=[new])


def generate(seed):
    draw = random.Random(seed)
    count = draw.randint(7, 12)
    first = draw.randint(2, count - 3)
    letters, traps = ["."] * first + ["B"] * (count - first), []
    minor, patch, versions = 0, 0, []
    for _ in letters:
        versions.append(f"1.{minor}.{patch}")
        minor, patch = (minor + 1, 0) if draw.random() < 0.4 else (minor, patch + 1)

    def trap(name, chance):
        if taken := draw.random() < chance:
            traps.append(name)
        return taken

    def stretch(start, letter):
        for at in range(max(start, 1), start + draw.randint(1, 2)):
            if at not in (first, last) and at < count - 1:
                letters[at] = letter

    last, companion = draw.randint(first, count - 1), None
    if trap("companion", 0.15):
        at = versions[first]
        companion = draw.choice(
            [("lib", "lib"), ("lib", f"lib>={at}"), (f"lib<{at}", f"lib>={at}")]
        )
    else:
        if trap("refactoring", 0.3):
            letters[first + 1 :] = "b" * (count - first - 1)
        if last < count - 1 and trap("fix", 0.7):
            fixed = draw.randint(last + 1, min(last + 2, count - 1))
            back = count
            if fixed < count - 1 and trap("return", 0.6):
                back = draw.randint(fixed + 1, count - 1)
            letters[fixed:back] = "." * (back - fixed)
        if trap("second bug", 0.45):
            stretch(first - draw.randint(1, 3), draw.choice(SECOND_BUGS))
        if trap("broken stretch", 0.4):
            stretch(draw.randint(1, count - 2), draw.choice(BROKEN))
    releases = [Release(versions[n], letters[n], 10 * n) for n in range(count)]
    origin, bad = releases[first], releases[last]
    older_lines = [n for n in range(1, first + 1) if versions[n].endswith(".0")]
    if older_lines and not companion and trap("backport", 0.5):
        at = draw.choice(older_lines)
        line, _, patch = versions[at - 1].rpartition(".")
        releases.insert(at, Release(f"{line}.{int(patch) + 1}", "B", origin.day + 5))
    command = "culprit" if trap("culprit", 0.15) else "bisect"
    flags = ["--expect", "worker exited"] if trap("weak expect", 0.25) else []
    flags += ["--fix"] if command == "bisect" and draw.random() < 0.6 else []
    wrapper = WRAPPERS[seed % len(WRAPPERS)]
    return History(releases, origin, bad, companion, wrapper, command, tuple(flags), tuple(traps))


@dataclass(frozen=True)
class Moving:
    """Releases 1, 2... of `lib`, whose requirement of `part` comes or goes at `origin`."""

    count: int
    origin: int
    is_dropped: bool
    """If so, the program imports `part`; otherwise `part` breaks it by being there."""
    command: str

    def requires(self, number):
        return ["part"] if (number < self.origin) == self.is_dropped else []

    def freeze(self, number):
        own = ["part==2"] if self.requires(number) else []
        return "\n".join([f"lib=={number}", f"other=={number}", *own])

    @property
    def script(self):
        check = "assert not importlib.util.find_spec('part')"
        return f"import importlib.util, lib, other\n{'import part' if self.is_dropped else check}"

    def publish(self, index):
        for number in range(1, self.count + 1):
            index.add("lib", str(number), day=30 * number, requires=self.requires(number))
            index.add("other", str(number), day=30 * number)
        for version in "12":
            index.add("part", version, day=int(version))


def generate_moving(seed):
    draw = random.Random(seed)
    count = draw.randint(3, 7)
    command = ("bisect", "culprit", "why")[seed % 3]
    return Moving(count, draw.randint(2, count), seed % 2 == 0, command)
