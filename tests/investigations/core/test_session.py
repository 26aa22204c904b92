"""Variants of a session, and a kind of verdict that no investigation has heard of."""

from dataclasses import dataclass, replace

import pytest

import firstbad
from firstbad.commands.inputs.load import load_repro
from firstbad.commands.parts.wiring import wired
from firstbad.investigations.core.placing import dated
from firstbad.model.evidence import Ending, RankEvidence
from firstbad.model.probe import Outcome, Role
from firstbad.oracles.oracle import Oracle, Verdict


@dataclass(frozen=True)
class Grumbles(Oracle):
    """The bug is a line of output, in a run that exits 0."""

    def judge(self, run, controls=(), sample=None):
        if said := [line for line in run.output if "deprecated" in line]:
            witness = RankEvidence(0, Ending.EXCEPTION, type="Grumble", message=said[0])
            return Verdict(Outcome.FAIL, witness)
        return Verdict(Outcome.PASS)

    def fault(self, run):
        return None

    def __str__(self):
        return "a deprecation"


@pytest.mark.parametrize("command", ["bisect", "sweep", "culprit", "qualify", "why"])
def test_a_new_kind_of_verdict_needs_no_change_to_any_investigation(lab, monkeypatch, command):
    monkeypatch.setattr("firstbad.investigations.core.session.oracle_of", lambda *_: Grumbles())
    lab.history("..GG", G="def work(): print('work is deprecated')")
    script, ends = lab.script(), {"good": "2024-01-02", "bad": "today"}
    first_bad = {
        "bisect": lambda: lab.bisect(script, good="1.0.0").first_bad,
        "sweep": lambda: lab.sweep(script).affected["bug"][0][0],
        "culprit": lambda: firstbad.culprit(script, **ends, **lab.options).culprits[0].first_bad,
        "why": lambda: firstbad.why(script, **lab.options).culprits[0].first_bad,
        "qualify": lambda: next(
            version
            for version in ("1.0.1", "1.0.2")
            if firstbad.qualify(f"lib=={version}", script, **lab.options).status == "regressed"
        ),
    }[command]()
    assert first_bad == "1.0.2"
    assert set(lab.results()["signature"]) == {"a deprecation"}


def test_a_variant_shares_the_runs_and_a_fresh_session_has_learned_nothing(lab):
    lab.history("B")
    with wired("bisect", lab.options, learn=True) as parts:
        session = parts.session(load_repro(lab.script(), {}))
        (release,) = parts.releases.of("lib")
        variant, fresh = replace(session, as_of=release.date).only_guiding(), session.fresh()
        probe = dated(variant, release, Role.SEARCH)
        assert session.judge.probes() == (probe,) and session.oracle.has_learned
        assert fresh.judge.probes() == () and fresh.oracle.learning
        assert variant.prober.only_guides and not session.prober.only_guides


def test_a_try_apart_reaches_the_table_and_not_the_answer(lab):
    lab.history(".")
    with wired("shrink", lab.options) as parts:
        session = parts.session(load_repro(lab.script(), {}))
        apart = session.apart(session.repro)
        dated(apart, parts.releases.of("lib")[0], Role.SHRINK)
        apart.warn("Of the try alone.")
        assert parts.record(session.repro) == {"warnings": (), "probes": ()}
    assert lab.results()["role"].tolist() == ["shrink"]
