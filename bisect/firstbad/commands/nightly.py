"""`qualify --new`: judge the releases that came since the last run, and bisect what is new."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace

from packaging.requirements import InvalidRequirement, Requirement
from packaging.version import Version

from firstbad.commands.bisect import over_releases
from firstbad.commands.parts.keeping import keep_bisection
from firstbad.commands.parts.wiring import Parts
from firstbad.environments.listing.versions import eligible
from firstbad.investigations.core.session import Session
from firstbad.investigations.core.setups import in_a_fitting_setup
from firstbad.investigations.releases.bisection import Wanted
from firstbad.model.answers.bisection import Bisection
from firstbad.model.answers.cases import CaseChange
from firstbad.model.answers.qualification import Qualification, Row
from firstbad.model.basics.digests import digest
from firstbad.model.errors import BadInput
from firstbad.model.repro import name_of
from firstbad.oracles.fingerprint import steady
from firstbad.search.flaky import Goal

Judge = Callable[[str], tuple[Qualification, Mapping[str, Session]]]


class Watch:
    """What earlier runs on one package and one set of repros have judged and reported."""

    def __init__(self, parts: Parts, text: str, asked: Sequence[str]) -> None:
        try:
            self._wanted = Requirement(text)
        except InvalidRequirement:
            raise BadInput("--new takes a package's name, or a range of its releases.") from None
        self._parts, self._package = parts, name_of(text)
        # Under a wider range, every old release that it lets in would look new.
        within = str(self._wanted.specifier), parts.settings.pre
        self._key = digest("watch", self._package, within, sorted(asked))
        memo = parts.store.memo(self._key) or {}
        self._seen: list[str] = memo.get("seen", [])
        self._reported: dict[str, str] = memo.get("reported", {})
        """Each finding's error."""

    def judge(self, judge: Judge) -> Qualification:
        """Judge each new release. The first time, that is only the newest."""
        releases = eligible(
            self._parts.releases.of(self._package, fresh=True), self._parts.settings.pre
        )
        admits = self._wanted.specifier.contains
        offered = [one.version for one in releases if admits(one.version, True) and not one.yanked]
        new = [one for one in offered if one not in self._seen] if self._seen else offered[-1:]
        self._seen = list(dict.fromkeys([*self._seen, *offered]))
        if not offered:
            raise BadInput(f"No release matches {self._wanted}.")
        if not new:
            return Qualification(f"{self._package} {offered[-1]}", None, (), nothing_new=True)
        rows: list[Row] = []
        bisections, baseline = [], None
        for version in new:
            result, sessions = judge(f"{self._package}=={version}")
            baseline = baseline or result.baseline
            for row in map(self._only_new, result.rows):
                rows.append(row)
                is_later = Version(row.baseline.version) < Version(version)
                if row.change.disqualifies and is_later:
                    bisections.append(self._bisect(sessions[row.repro], row))
        record = self._parts.record(*(session.repro for session in sessions.values()))
        label = f"{self._package} {', '.join(new)}"
        return Qualification(label, baseline, (*rows,), bisections=(*bisections,), **record)

    def remember(self) -> None:
        self._parts.store.set_memo(self._key, {"seen": self._seen, "reported": self._reported})

    def _only_new(self, row: Row) -> Row:
        """Set apart what has been reported. What has passed since may be reported again."""
        whole = digest(row.repro, None)
        worse = [test for test in row.tests if test.change.disqualifies]
        found = {digest(row.repro, test.id): steady(test.error or "") for test in worse}
        if row.change.disqualifies and (not row.by_tests or row.new_failure):
            found[whole] = steady(row.new_failure or row.detail or "")
        known = {key for key, error in found.items() if self._reported.get(key) == error}
        passed = [test.id for test in row.tests if test.candidate == "pass"]
        for id in [*passed, None] if row.candidate.outcome == "pass" else passed:
            self._reported.pop(digest(row.repro, id), None)
        self._reported |= found
        if not known:
            return row
        told = {test.id for test in worse if digest(row.repro, test.id) in known}
        tests = (replace(t, change=CaseChange.REPORTED) if t.id in told else t for t in row.tests)
        causes = (replace(c, tests=tuple(t for t in c.tests if t not in told)) for c in row.causes)
        return replace(
            row,
            tests=tuple(tests),
            causes=tuple(cause for cause in causes if cause.tests),
            new_failure=None if whole in known else row.new_failure,
            # A suite's tests speak for themselves, and some may have vanished since.
            reported=known == found.keys() and not row.by_tests,
        )

    def _bisect(self, session: Session, row: Row) -> Bisection:
        """Bisect a finding from its baseline on, and store that for `report`."""
        expect = session.repro.expect if row.candidate.outcome == "fail" else ()
        repro = replace(session.repro, package=self._package, expect=expect, hold=())
        repro = replace(repro, good=row.baseline.version, bad=row.candidate.version)
        session, result = in_a_fitting_setup(
            session.fresh(repro, learns=True),
            lambda session: over_releases(session, Goal(), Wanted.BUG),
            lambda found: found.status.saw_a_change,
        )
        probes = session.tools.record.probes(repro.name)
        keep_bisection(self._parts, repro, replace(result, probes=probes))
        return result
