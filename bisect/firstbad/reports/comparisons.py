"""The answers of `qualify` and `diff` as they are stored, and their reports."""

from dataclasses import dataclass, replace
from typing import Literal, Self

from firstbad.model.answers.diff import Diff
from firstbad.model.answers.qualification import Qualification, Row
from firstbad.reports import diff, facts, qualification
from firstbad.reports.answer import Answer
from firstbad.reports.markup import code, table, words
from firstbad.reports.redact import Redactor

Format = Literal["md", "html"]


@dataclass(frozen=True, eq=False, kw_only=True)
class Qualified(Answer):
    """One repro's part of a qualification."""

    command: str = "qualify"
    result: Qualification

    @classmethod
    def of(cls, result: Qualification, row: Row) -> Self:
        own = qualification.bare(replace(result, rows=(row,)))
        whole = f"Of all {len(result.rows)} repros together: {result.status}. {result.summary}"
        return cls(warnings=(whole,) if result.rows[1:] else (), result=own)

    @property
    def later(self) -> str:
        return self.result.rows[0].candidate.version

    def report(self, format: Format, redactor: Redactor) -> str:
        result = replace(self.result, warnings=(*self.warnings, *self.result.warnings))
        shown = qualification.public(result, redactor)
        return qualification.html(shown) if format == "html" else qualification.markdown(shown)


@dataclass(frozen=True, eq=False, kw_only=True)
class Diffed(Answer):
    command: str = "diff"
    result: Diff

    @classmethod
    def of(cls, result: Diff) -> Self:
        is_emulated = any(probe.device == "cpu-emulated" for probe in result.probes)
        notes = (facts.EMULATED, *result.warnings) if is_emulated else result.warnings
        return cls(warnings=(), result=replace(result, warnings=notes, probes=(), hint=None))

    @property
    def later(self) -> str:
        return self.result.labels[1]

    def report(self, format: Format, redactor: Redactor) -> str:
        shown: Diff = redactor.everything(self.result)
        return diff.page(shown) if format == "html" else _markdown(shown)


def _markdown(result: Diff) -> str:
    header, *rows = ([words(cell) for cell in row] for row in diff.rows(result))
    said = facts.in_full(diff.said(result))
    parts = [
        f"# {words(result.repro)}, {words(' against '.join(result.labels))}: {result.status}",
        *map(words, (result.message, *result.warnings)),
        table(header, rows) if rows else "",
        "\n".join(f"- **{words(label)}:** {code(text, 1000)}" for label, text in said),
    ]
    return "\n\n".join(filter(None, parts)) + "\n"
