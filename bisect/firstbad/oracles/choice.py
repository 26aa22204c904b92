"""Choose the oracle for a question. This is the only place that tells kinds of verdict apart."""

from dataclasses import replace

from firstbad.model.repro import Question
from firstbad.oracles.control import Controlled
from firstbad.oracles.measures.choice import oracle_for
from firstbad.oracles.oracle import Oracle
from firstbad.oracles.signature import Signature
from firstbad.oracles.tests import Followed


def oracle_of(question: Question, learns: bool, test: str | None) -> Oracle:
    """With `learns`, it may learn the bug from a failure. With `test`, it judges by that alone."""
    if question.compare:
        measured = oracle_for(question.compare, question.tolerance)
        return replace(measured, has_control=bool(question.control))
    oracle: Oracle = replace(expected(question), learns=learns)
    if test is not None:
        oracle = Followed(oracle, test)
    return Controlled(oracle) if question.control else oracle


def expected(question: Question) -> Signature:
    """Return what the user has said of the failure, which may be nothing."""
    return Signature(question.expect, question.expect_in)
