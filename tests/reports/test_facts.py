from firstbad.reports.facts import Fact, in_full


def test_a_report_heads_each_fact_as_a_reader_would_write_it():
    facts = [Fact("gpu-memory", "1 MB -> 2 MB"), Fact("fixed in", None), Fact("last good", "1.0")]
    assert in_full(facts) == [("GPU memory", "1 MB -> 2 MB"), ("Last good", "1.0")]
