import json
import math

from firstbad.model.evidence import Case, Cause, Ending, Evidence, Frame, RankEvidence, Series


def test_all_that_evidence_has_room_for_is_stored_and_read_back():
    cause = Cause("KeyError", "'a'", (Frame("bug.py", 3, "f"),))
    evidence = Evidence(
        (RankEvidence(0, Ending.EXCEPTION, "RuntimeError", causes=(cause,)),),
        cases=(Case("test_a.py::test_b", Ending.EXCEPTION, 0),),
        failures=(RankEvidence(0, Ending.EXCEPTION, "KeyError", causes=(cause,)),),
        series=(Series("loss", 0, (0.5, math.inf)),),
        artifacts={"weights.bin": "ab12"},
    )
    assert Evidence.from_dict(json.loads(json.dumps(evidence.to_dict()))) == evidence


def test_a_key_of_a_later_release_is_ignored_and_nan_is_a_value():
    text = '{"ranks": [], "later": 1, "series": [{"name": "loss", "rank": 0, "values": [NaN]}]}'
    assert math.isnan(Evidence.from_dict(json.loads(text)).series[0].values[0])


def test_every_failure_moves_with_a_longer_header():
    def failing_at(line):
        ranks = (RankEvidence(0, Ending.EXCEPTION, frames=(Frame("bug.py", line, "f"),)),)
        return Evidence(ranks, failures=ranks, unheeded=ranks, handled=ranks, header_stop=line - 1)

    assert failing_at(3).renumbered("bug.py", 5) == failing_at(6)
