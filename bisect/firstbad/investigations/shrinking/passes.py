"""All that can be cut from a repro: its files, what is in them, and how it is run."""

import contextlib
import functools
import os
import re
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import replace

from firstbad.investigations.shrinking import cuts
from firstbad.investigations.shrinking.code import Code
from firstbad.investigations.shrinking.cuts import Offers, smaller
from firstbad.investigations.shrinking.data import CONFIGS, ROWS, Json, Lines
from firstbad.investigations.shrinking.outline import Outline
from firstbad.model.evidence import Frame
from firstbad.model.launching.launch import starts_its_ranks
from firstbad.model.repro import SHELLS, File, Repro
from firstbad.search.reduce import Cut

_Change = Callable[[Repro], Repro]
_Words = tuple[str, ...]
_Pass = Code | Outline | Lines | Json

_LONG_CODE = 20_000
"""Characters, which `Code` takes a second or two to read."""


class Passes:
    def __init__(
        self,
        repro: Repro,
        needed: Collection[str],
        path: Sequence[Frame],
        spare: Collection[str],
        is_fine: bool,
    ) -> None:
        """`needed` are the files that it opens, `path` its traceback, `spare` the dependencies
        that no other brings along. Without `is_fine`, long code loses only whole statements."""
        self._repro = repro
        self._whole: Offers[_Change] = Offers()
        self._offer_the_setup(spare)
        texts = {n: text for n, text in texts_of(repro).items() if n in (*needed, repro.filename)}
        self._offer_files(needed, texts)
        self._texts: dict[str, _Pass] = {}
        for name, text in texts.items():
            failing = frozenset(frame.line for frame in path if frame.file == name)
            others = (texts[other] for other in texts if other != name and other.endswith(".py"))
            shared = _taken_from(os.path.basename(name).removesuffix(".py"), "\n".join(others))
            suffix = ".py" if name == repro.filename else _suffix(name)
            is_outlined = not is_fine and len(text) > _LONG_CODE
            if found := _pass_for(text, suffix, failing, shared, is_outlined):
                self._texts[name] = found
        self._lists = {name: _Arguments(words) for name, words in _argument_lists(repro).items()}

    @property
    def cuts(self) -> Iterator[Cut]:
        yield from self._whole.cuts
        for name, found in (*self._texts.items(), *self._lists.items()):
            yield from (replace(cut, key=f"{name}\0{cut.key}") for cut in found.offers.cuts)

    def without(self, group: Sequence[Cut]) -> Repro:
        def keys(name: str) -> set[str]:
            return {own for at, _, own in (c.key.partition("\0") for c in group) if at == name}

        repro = self._repro
        for name in filter(keys, self._texts):
            repro = with_text(repro, name, self._texts[name].without(keys(name)))
        for name in filter(keys, self._lists):
            repro = _with_arguments(repro, name, self._lists[name].without(keys(name)))
        for change in self._whole.chosen({cut.key for cut in group}):
            repro = change(repro)
        return repro

    def _offer_files(self, needed: Collection[str], texts: Mapping[str, str]) -> None:
        """One that is opened and named can go once its name has."""
        repro = self._repro
        files = [file for file in own_files(repro) if file.name != repro.filename]
        line = " ".join([*repro.command, *repro.launcher_args, *repro.launches()[0]])
        said = " ".join([line, *(text for name, text in texts.items() if not name.endswith(ROWS))])
        for file in files:
            base = re.escape(os.path.basename(file.name).removesuffix(".py"))
            naming = rf"(import|from) [\w., ]*\b{base}\b" if file.name.endswith(".py") else base
            if file.name in needed and (file.name in line or re.search(naming, said)):
                continue
            lines = 1 + (file.content.count(b"\n") if not file.source else 100)
            risk = 0.8 if file.name in needed else 0.05 / len(files)
            self._whole.add(f"file {file.name}", lines, risk, functools.partial(_less, file.name))

    def _offer_the_setup(self, spare: Collection[str]) -> None:
        repro = self._repro

        def offer(field: str, one: object, gain: float, risk: float) -> None:
            def change(repro: Repro) -> Repro:
                rest = tuple(other for other in getattr(repro, field) if other != one)
                return replace(repro, **{field: rest})  # type: ignore[arg-type]

            self._whole.add(f"{field} {one}", gain, risk, change)

        for requirement in spare:
            offer("dependencies", requirement, 3, cuts.LIKELY_NEEDED)
        for variable in repro.env:
            offer("env", variable, 1, cuts.STATEMENT)
        for step in repro.steps if len(repro.steps) > 1 else ():
            offer("steps", step, 5, cuts.LIKELY_NEEDED)
        for ranks in (2, 1) if not starts_its_ranks(repro) else ():
            if ranks < repro.ranks:
                gain, risk = 10 * (repro.ranks - ranks), cuts.OPTION if ranks == 2 else 0.8
                self._whole.add(f"ranks {ranks}", gain, risk, functools.partial(_on, ranks))


class _Arguments:
    def __init__(self, words: _Words) -> None:
        self._words = words
        self.offers: Offers[tuple[range, str | None]] = Offers()
        """Each removes some words, or replaces one."""
        flags = [at for at, word in enumerate(words) if re.match(r"--?[A-Za-z]", word)]
        for at, word in enumerate(words):
            has_value = at in flags and "=" not in word and at + 1 not in (*flags, len(words))
            if has_value:
                self.offers.add(f"{word} and value", 1, cuts.OPTION, (range(at, at + 2), None))
            if at in flags or at - 1 not in flags:
                risk = cuts.OPTION if at in flags and not has_value else 0.8
                self.offers.add(word, 0.5, risk, (range(at, at + 1), None))
            name, equals, value = word.rpartition("=")
            label = name or (words[at - 1] if at - 1 in flags else "")
            for size, gain, risk in smaller(label, int(value)) if value.isdecimal() else ():
                change = range(at, at + 1), f"{name}{equals}{size}"
                self.offers.add(f"{label} {value} to {size}", gain, risk, change)

    def without(self, keys: Collection[str]) -> _Words:
        words: list[str | None] = [*self._words]
        for some, word in self.offers.chosen(keys):
            for at in some:
                words[at] = None if words[at] is None else word
        return tuple(word for word in words if word is not None)


def own_files(repro: Repro) -> list[File]:
    """List those that are copied for a probe, and not only watched."""
    return [file for file in repro.files if not os.path.isabs(file.name)]


def texts_of(repro: Repro) -> dict[str, str]:
    texts = {}
    for file in (file for file in own_files(repro) if not file.source):
        with contextlib.suppress(UnicodeDecodeError):
            texts[file.name] = file.content.decode()
    has_script = repro.script and not os.path.isabs(repro.filename)
    return texts | ({repro.filename: repro.script} if has_script else {})


def long_code(repro: Repro, needed: Collection[str]) -> int:
    """Count the characters of the files that are cut coarsely at first."""
    names = {repro.filename, *(name for name in needed if name.endswith(".py"))}
    sizes = (len(text) for name, text in texts_of(repro).items() if name in names)
    return sum(size for size in sizes if size > _LONG_CODE)


def with_text(repro: Repro, name: str, text: str) -> Repro:
    files = (replace(f, content=text.encode()) if f.name == name else f for f in repro.files)
    return replace(repro, files=(*files,), script=text if name == repro.filename else repro.script)


def _taken_from(module: str, code: str) -> frozenset[str]:
    """List the names that other code imports from a module, or looks up in it."""
    name = re.escape(module)
    found = re.findall(rf"\b{name} import (\([^)]*|.*)|\b{name}\.(\w+)", code)
    return frozenset(re.findall(r"\w+", " ".join(map(" ".join, found))))


def _suffix(name: str) -> str:
    return os.path.splitext(name)[1].lower()


@functools.lru_cache(maxsize=256)
def _pass_for(
    text: str, suffix: str, failing: frozenset[int], shared: frozenset[str], is_outlined: bool
) -> _Pass | None:
    with contextlib.suppress(ValueError, RecursionError):  # then it stays, or goes whole
        if suffix == ".py":
            return (Outline if is_outlined else Code)(text, failing, shared)
        if suffix == ".json":
            return Json(text)
    return Lines(text, suffix) if suffix in (*ROWS, *CONFIGS, ".sh") else None


def _start_of_arguments(repro: Repro) -> int:
    """Count the words of its command that say which program runs."""
    words = repro.command
    if "-c" in words[:4] and words[0] in (*SHELLS, "python"):
        return len(words)
    if repro.filename in words and words[0] != "pytest":
        return words.index(repro.filename) + 1
    return words.index("-m") + 2 if "-m" in words[:2] else 1 + (words[:1] in [(s,) for s in SHELLS])


def _argument_lists(repro: Repro) -> dict[str, _Words]:
    """Name each by what is no file's name."""
    lists = {"/args": repro.args, "/launcher_args": repro.launcher_args}
    lists["/command"] = repro.command[_start_of_arguments(repro) :]
    return lists | {f"/{number}": step for number, step in enumerate(repro.steps)}


def _with_arguments(repro: Repro, name: str, words: _Words) -> Repro:
    if name == "/command":
        return replace(repro, command=(*repro.command[: _start_of_arguments(repro)], *words))
    if name == "/args":
        return replace(repro, args=words)
    if name == "/launcher_args":
        return replace(repro, launcher_args=words)
    steps = (words if f"/{number}" == name else step for number, step in enumerate(repro.steps))
    return replace(repro, steps=tuple(steps))


def _less(name: str, repro: Repro) -> Repro:
    return replace(repro, files=tuple(file for file in repro.files if file.name != name))


def _on(ranks: int, repro: Repro) -> Repro:
    def fewer(gpus: int | None) -> int | None:
        return gpus and min(gpus, ranks)

    return replace(repro, ranks=ranks, gpus=fewer(repro.gpus), setup=fewer(repro.setup))
