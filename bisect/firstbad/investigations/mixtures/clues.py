"""Name the packages that a person would suspect, from an error and the code that led to it."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator
from functools import cached_property

from firstbad.investigations.core.modules import imports_in, package_for, sources_of
from firstbad.investigations.core.session import Session
from firstbad.model.evidence import Frame, RankEvidence
from firstbad.model.packages.candidate import WholeEnvironment
from firstbad.model.packages.lock import Lock

_RUNNERS = ("pytest", "pluggy", "coverage")
_NOT_RUN = re.compile(r"(setup|noxfile|versioneer)\.py|docs?/")
_MODULE = re.compile(r"""(?:from|module|named|type|class|of) ['"`]([A-Za-z_][\w.]*)""")
_DOTTED = re.compile(r"""(?:^|['"`\s])([A-Za-z_]\w*(?:\.\w+)+)""")
_CLASS = re.compile(r"'(?:[\w.]+\.)?(\w+)' (?:object|has no)|\b([A-Z]\w+)\.\w+\(\)")


class Clues:
    def __init__(self, session: Session, lock: Lock) -> None:
        self._repro, self._builder = session.repro, session.tools.builder
        self._lock = session.trial(WholeEnvironment.named(""), lock).installed
        with self._builder.use(self._lock, lambda: None) as built:
            self._installed = built.distributions
        self._owners = {m: name for name, one in self._installed.items() for m in one.modules}

    def named_by(self, failure: RankEvidence) -> list[str]:
        """List those in the error's words, on its traceback and on its line, likeliest first."""
        errors = [cause.error[:2000] for cause in reversed(failure.chain)]
        frames = [frame for frame in reversed(failure.path) if not frame.is_ours]
        worded = [m for error in errors for one in (_MODULE, _DOTTED) for m in one.findall(error)]
        passed = [self.owner_of(frame) for frame in frames]
        own_line = [m for frame in frames if frame.in_repro for m in self._on_line(frame)][:3]
        # A test runner is on every traceback.
        passed = [name for at, name in enumerate(passed) if not (at and name in _RUNNERS)]
        classes = self._defining(errors[0], self.imported(failure))
        return _once([*map(self._owner, worded), *classes, *passed, *map(self._owner, own_line)])

    def imported(self, failure: RankEvidence | None = None) -> list[str]:
        """List those that the program imports: in the files that failed, and then most often."""
        files = [frame.file for frame in reversed(failure.path)] if failure else []
        near = [module for file in files for module in self._imports.get(file, {}).values()]
        anywhere = Counter(
            self._owner(module) for names in self._imports.values() for module in names.values()
        )
        names = _once([*map(self._owner, near), *(name for name, _ in anywhere.most_common())])
        return sorted(names, key=lambda name: name in _RUNNERS)

    def owner_of(self, frame: Frame) -> str | None:
        top, _, path = frame.file.partition("/")
        is_installed = top == "site-packages"
        return self._owner(path.removesuffix(".py").replace("/", ".")) if is_installed else None

    @cached_property
    def _imports(self) -> dict[str, dict[str, str]]:
        sources = sources_of(self._repro).items()
        return {name: imports_in(code) for name, code in sources if not _NOT_RUN.match(name)}

    def _owner(self, module: str) -> str | None:
        parts = module.split(".")
        for size in range(len(parts), 0, -1):  # a namespace's packages have longer names
            if owner := self._owners.get(".".join(parts[:size])):
                return owner
        # Also one that has lost the module. Every environment once had setuptools.
        guess = package_for(module)
        return guess if guess in self._installed or guess == "setuptools" else None

    def _on_line(self, frame: Frame) -> Iterator[str]:
        names = self._imports.get(frame.file, {})
        return (names[word] for word in re.findall(r"(?<![\w.])\w+", frame.code) if word in names)

    def _defining(self, error: str, among: Iterable[str]) -> list[str]:
        """List those that define a class which the error names, as in `'DataFrame' object`."""
        if not (found := _CLASS.search(error)):
            return []
        defines = re.compile(rf"^class {found[1] or found[2]}\b".encode(), re.MULTILINE)
        with self._builder.use(self._lock, lambda: None) as built:
            return [
                name
                for name in among
                if name in self._installed
                and any(
                    defines.search(file.read_bytes())
                    for folder in self._installed[name].folders
                    for file in (built.site / folder).rglob("*.py*")
                    if file.suffix in (".py", ".pyi") and file.is_file()
                )
            ]


def _once(names: Iterable[str | None]) -> list[str]:
    return [name for name in dict.fromkeys(names) if name]
