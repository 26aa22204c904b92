"""Cut rows out of data, keys out of configs, and flags out of shell scripts."""

import json
import re
from collections.abc import Collection, Iterator
from typing import Any

import yaml

from firstbad.investigations.shrinking import cuts
from firstbad.investigations.shrinking.cuts import Offers, smaller
from firstbad.model.basics.digests import digest

ROWS = (".jsonl", ".ndjson", ".csv", ".tsv", ".txt")
CONFIGS = (".yaml", ".yml", ".toml", ".ini", ".cfg")

_MOST_BLOCKS = 64
_SIZE = re.compile(r"""([\w-]+)["']?\s*[:= ]\s*(\d+)(?=\s*(\\|#.*)?$)""")


class Lines:
    """A text of which whole lines go."""

    def __init__(self, text: str, suffix: str) -> None:
        self._lines = re.findall(r".*\n|.+", text)
        self.offers: Offers[tuple[range, str]] = Offers()
        """Each replaces some lines with a text."""
        if suffix in ROWS:
            self._offer_rows(first=int(suffix in (".csv", ".tsv")))
            return
        for lines in _yaml_keys(text) if suffix in (".yaml", ".yml") else self._settings(suffix):
            first = self._lines[lines.start]
            risk = cuts.LIKELY_NEEDED if len(lines) > 1 else cuts.OPTION
            self.offers.add(first.strip(), len(lines), risk, (lines, ""))
            if found := _SIZE.search(first):
                for size, gain, risk in smaller(found[1], int(found[2])):
                    line = f"{first[: found.start(2)]}{size}{first[found.end(2) :]}"
                    self.offers.add(f"{first.strip()} to {size}", gain, risk, (lines[:1], line))

    def without(self, keys: Collection[str]) -> str:
        lines = [*self._lines]
        for some, text in self.offers.chosen(keys):
            for at in some:
                lines[at] = lines[at] and text
        return "".join(lines)

    def _offer_rows(self, first: int) -> None:
        for block, risk in _blocks(range(first, len(self._lines))):
            name = digest(self._lines[block.start : block.stop])[:12]
            self.offers.add(name, len(block), risk, (block, ""))

    def _settings(self, suffix: str) -> Iterator[range]:
        """In a shell script only flags may go: without an assignment, `rm -r $OUT/` is a danger."""
        setting = r"\s*--?\w.*\\\r?$" if suffix == ".sh" else r"""\s*[\w"'].*[=:]"""
        return (range(at, at + 1) for at, line in enumerate(self._lines) if re.match(setting, line))


class Json:
    def __init__(self, text: str) -> None:
        """Raises ValueError if it is none."""
        self._value = json.loads(text)
        self._indent = 2 if "\n" in text.strip() else None
        self.offers: Offers[tuple[tuple[Any, ...], int | None]] = Offers()
        """Each removes what is at a path, or gives it a smaller value."""
        self._offer_within(self._value, ())

    def without(self, keys: Collection[str]) -> str:
        changes: dict[tuple[Any, ...], int | None] = {}
        for (*path, last), size in self.offers.chosen(keys):
            for key in last if isinstance(last, range) else [last]:
                changes[*path, key] = size if changes.get((*path, key), size) else None

        def edited(value: Any, path: tuple[Any, ...]) -> Any:
            if not isinstance(value, dict | list):
                return changes.get(path, value)
            items = value.items() if isinstance(value, dict) else enumerate(value)
            kept = {k: edited(v, (*path, k)) for k, v in items if changes.get((*path, k), True)}
            return kept if isinstance(value, dict) else [*kept.values()]

        return json.dumps(edited(self._value, ()), indent=self._indent, ensure_ascii=False) + "\n"

    def _offer_within(self, value: Any, path: tuple[Any, ...]) -> None:
        if isinstance(value, list):
            for block, risk in _blocks(range(len(value))):
                name = digest(path, value[block.start : block.stop])[:12]
                self.offers.add(name, len(block), risk, ((*path, block), None))
        elif isinstance(value, dict) and len(value) <= _MOST_BLOCKS:  # more is a vocabulary
            for key, inner in value.items():
                lines = json.dumps(inner, indent=0).count("\n") + 1
                risk = cuts.LIKELY_NEEDED if lines > 1 else cuts.OPTION
                self.offers.add(f"{path} {key}", lines, risk, ((*path, key), None))
                for size, gain, risk in smaller(key, inner) if type(inner) is int else ():
                    self.offers.add(
                        f"{path} {key} {inner} to {size}", gain, risk, ((*path, key), size)
                    )
                self._offer_within(inner, (*path, key))


def _blocks(rows: range) -> Iterator[tuple[range, float]]:
    """Split rows into blocks. Most programs need a few rows and any will do, so the first stay."""
    size = -(-len(rows) // _MOST_BLOCKS) or 1
    starts = range(0, len(rows), size)
    for number, start in enumerate(starts):
        is_early = number < max(len(starts) // 16, 1)
        yield rows[start : start + size], cuts.LIKELY_NEEDED if is_early else 0.3 / len(starts)


def _yaml_keys(text: str) -> Iterator[range]:
    """List the lines of each key that has lines of its own."""

    def within(node: yaml.Node | None, depth: int) -> Iterator[range]:
        if isinstance(node, yaml.MappingNode) and not node.flow_style and depth < 20:
            for key, value in node.value:
                end = value.end_mark
                ends_early = not text[end.index - end.column : end.index].strip()
                yield range(
                    key.start_mark.line, max(end.line + (not ends_early), key.start_mark.line + 1)
                )
                yield from within(value, depth + 1)

    try:
        yield from within(yaml.compose(text), 0)
    except yaml.YAMLError:
        return
