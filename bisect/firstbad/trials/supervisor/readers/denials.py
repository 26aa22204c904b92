"""Tell a failure that the sandbox caused from one of the release: the first is a skip."""

import re
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace

from firstbad.model.basics.text import one_line
from firstbad.model.evidence import Case, Ending, Evidence, RankEvidence
from firstbad.model.sandbox import Sandbox
from firstbad.trials.supervisor.sandbox.box import Box
from firstbad.trials.supervisor.sandbox.seen import Barrier, Denial

MIRROR = "<hub>"
"""Stands for the mirror's address in evidence."""

_REFUSED = re.compile(r"Permission ?(denied|Error)|not permitted|readonly database|unable to open")
_OF_OVERLAYS = re.compile(
    r"Read-only file system|Value too large for defined data type|Invalid cross-device link"
    r"|Device or resource busy: '/"
)
_NO_NAME = re.compile(
    r"name resolution|Name or service not known|gaierror|NameResolutionError|dns error"
    r"|(not|n't|unable to|[Ff]ailed to) resolve|no such host|translate host name"
)
_NO_ROUTE = re.compile(
    r"Network is unreachable|[Cc]onnection ?[Rr]efused|Connect\w*(Error|Timeout)|CommError"
    r"|([Ff]ailed to|[Uu]nable to|[Cc]ould ?n.t|[Cc]an ?n.?t) (connect|establish|reach)|URLError"
    r"|ServerSelectionTimeout|No route to host|Network error"
)
_NO_HUB = re.compile(
    rf"{MIRROR}|firstbad cannot get|HTTP ?Error|LocalEntryNotFound|IncompleteRead|Consistency check"
    r"|ChunkedEncodingError|RemoteProtocolError"
)
_KEPT_OFFLINE = re.compile(r"OfflineModeIsEnabled|LocalEntryNotFound|[Oo]ffline mode is enabled")
_ONLY_AN_EXIT = re.compile(r"(^Exit|CalledProcessError)$")
_OF_THE_NETWORK = (Barrier.NETWORK, Barrier.NAMES)


class Denials:
    """What one run was refused."""

    def __init__(self, box: Box, hosts: Sequence[str], clean: Callable[[str], str]) -> None:
        """`hosts` are the names that Python looked up."""
        self._box, self._clean = box, clean
        self._is_cut_off = not (box.plan.network or box.kind is Sandbox.NONE)
        asked = [Denial(Barrier.NAMES, host) for host in hosts if self._is_cut_off]
        self._all = [*asked, *box.seen.denials]

    def applied(self, run: Evidence) -> Evidence:
        """Turn what failed for a refusal into a skip, and mention the other refusals."""
        failed = [rank for rank in run.ranks if rank.failed]
        causes = {one: self._cause(one) for one in (*failed, *run.failures)}
        cases = tuple(_skipped(case, causes, run) for case in run.cases)
        stopped = [rank for rank in failed if causes[rank]]
        others = [rank for rank in failed if not causes[rank]]
        of_tests = [f"A test is skipped: {causes[one]}." for one in run.failures if causes[one]]
        remarks = dict.fromkeys([*run.remarks, *(of_tests[:3] or self._remarks())])
        run = replace(run, cases=cases, is_denied=any(causes.values()))
        if stopped and run.failures and not run.ran_no_test:
            # The other tests of a suite still count.
            ranks = tuple(others) or (RankEvidence(0, Ending.OK),)
            return replace(run, ranks=ranks, remarks=tuple(remarks))
        if stopped:
            return replace(run, ranks=(_skip(causes[stopped[0]], stopped[0]),), unheeded=())
        if doubt := self._doubt(others):
            # The failures stay, for an `expect` that names one.
            ranks = (_skip(doubt, others[0] if others else run.ranks[0]), *run.ranks)
            return replace(run, ranks=ranks, is_denied=True)
        return replace(run, remarks=tuple(remarks))

    def _cause(self, failure: RankEvidence) -> str:
        """Say which refusal a failure's own words show, if any."""
        text = self._clean("\n".join(cause.error for cause in failure.chain))
        for denial in self._all:
            if self._shows(denial, text):
                return self._said(denial)
        if self._box.kind is not Sandbox.NONE and (found := _OF_OVERLAYS.search(text)):
            line = next(line for line in text.splitlines() if found[0] in line)
            return f"the sandbox cannot do this write ({one_line(line)}); see --writable"
        if _KEPT_OFFLINE.search(text):
            return f"it is offline by its own setting, and no cache will do: {one_line(text)}"
        if self._box.is_watched or self._box.kind is Sandbox.NONE:
            return ""
        if self._is_cut_off and (_NO_NAME.search(text) or _NO_ROUTE.search(text)):
            return f"it needs the network ({one_line(failure.error)}); pass --network"
        if self._box.kind is Sandbox.READ_ONLY and _REFUSED.search(text):
            return f"the sandbox refused it ({one_line(failure.error)}); see --writable"
        return ""

    def _shows(self, denial: Denial, text: str) -> bool:
        what = self._clean(denial.what)
        if denial.barrier is Barrier.NAMES:
            return bool(_NO_NAME.search(text) or (what and _NO_ROUTE.search(text)))
        if denial.barrier is Barrier.NETWORK:
            return bool(_NO_ROUTE.search(text))
        if denial.barrier is Barrier.HUB:
            repo, _, file = what.partition(": ")
            # A library may have asked the Hub about a folder's name, such as `model`.
            named = rf"(?s)(OSError|NotFound|GatedRepo).*(?<![\w/.-]){re.escape(repo)}\b"
            is_named = bool(re.search(named, text))
            if file:  # most files that are asked for in vain are optional
                return file in text or is_named
            return is_named or bool(_NO_HUB.search(text))
        if denial.barrier in (Barrier.WRITE, Barrier.SIGNAL):
            return what in text or bool(_REFUSED.search(text))
        return what in text and denial.barrier is not Barrier.TWIN

    def _doubt(self, failed: Sequence[RankEvidence]) -> str:
        """Name a refusal that may be behind how a run ended, though no error says so."""
        writes = [one for one in self._all if one.barrier is Barrier.WRITE]
        if missed := [one for one in writes if failed or one.what in self._box.seen.missed]:
            return self._said(missed[0])
        if twins := [one for one in self._all if one.barrier is Barrier.TWIN]:
            return self._said(twins[0])
        outward = [one for one in self._all if one.barrier in _OF_THE_NETWORK]
        if any(_ONLY_AN_EXIT.search(rank.real.type) for rank in failed):
            return next((self._said(one) for one in outward if not one.by_python), "")
        tries = [one.at for one in self._box.seen.denials if one.barrier in _OF_THE_NETWORK]
        # One that keeps trying, however its pauses grow, does so in the later half too.
        keeps_trying = tries and max(tries) - min(tries) > (time.time() - max(tries)) / 2
        if keeps_trying and any(rank.ending is Ending.TIMEOUT for rank in failed):
            return self._said(next((one for one in outward if one.what), outward[0]))
        return ""

    def _remarks(self) -> Iterator[str]:
        for barriers in (_OF_THE_NETWORK, (Barrier.WRITE,), (Barrier.SIGNAL,)):
            for denial in [one for one in self._all if one.barrier in barriers and one.what][:1]:
                yield f"A probe went on after this: {self._said(denial)}."

    def _said(self, denial: Denial) -> str:
        what = one_line(self._clean(denial.what), 300)
        return {
            Barrier.WRITE: f"the sandbox refused a write to {what}; --writable allows it for real",
            Barrier.LOGIN: f"the sandbox hides your saved login in {what}",
            Barrier.SIGNAL: f"the sandbox refused a signal to {what}, which is not the probe's",
            Barrier.FAR: f"from a copy of its folder, {what} is out of reach; give the full path",
            Barrier.TWIN: f"it runs in a copy of its folder, and uses {what} both there and by its "
            "full path; name the file in one way",
            Barrier.HUB: f"{what} cannot be had from the Hub: {denial.reason}",
        }.get(denial.barrier, f"the sandbox keeps it from {what or 'the network'}; pass --network")


def _skip(reason: str, rank: RankEvidence) -> RankEvidence:
    return RankEvidence(rank.rank, Ending.SKIP, "Skip", reason, rank.frames, rank.traceback)


def _skipped(case: Case, causes: Mapping[RankEvidence, str], run: Evidence) -> Case:
    failure = run.failure_of(case)
    return replace(case, ending=Ending.SKIP, failure=None) if failure and causes[failure] else case
