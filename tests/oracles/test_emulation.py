"""When virtual GPUs alone may be why a number has changed."""

import pytest

from firstbad.model.evidence import Device, Ending, Evidence, Frame, RankEvidence
from firstbad.oracles.emulation import Audit, Kind, Sides, at_sight, by_audit, kind_of, needs_audit

MIXED = "Expected all tensors to be on the same device, but found cuda:0 and cpu!"


def failure(error, file="bug.py", code=""):
    kind, _, message = error.partition(": ")
    return RankEvidence(0, Ending.EXCEPTION, kind, message, (Frame(file, 1, "f", code),))


def sides(before=(), after=(), torch_differs=False):
    good, bad = ([Evidence((), Device.EMULATED, costs=dict(one))] for one in (before, after))
    return Sides(good, bad, torch_differs)


@pytest.mark.parametrize(
    ("symptom", "kind"),
    [
        ("loss", Kind.VALUES),
        ("samples_per_second", Kind.TIME),
        ("gpu-memory:1", Kind.COUNTS),
        ("import-time", None),
        (failure("AssertionError: loss is 2.5"), Kind.VALUES),
        (failure("AssertionError: not close", "site-packages/torch/testing/_c.py"), Kind.VALUES),
        (failure("AssertionError: ", code="assert elapsed < 1"), Kind.TIME),
        (failure("AssertionError: ", code="assert x.is_cuda"), Kind.PLACES),
        (failure("torch.OutOfMemoryError: CUDA out of memory", "site-packages/a.py"), Kind.COUNTS),
        (failure(f"RuntimeError: {MIXED}"), Kind.PLACES),
        (failure(f"RuntimeError: {MIXED}", "site-packages/torch/optim/adam.py"), None),
        (failure("AssertionError: no_sync is incompatible", "site-packages/lib/a.py"), None),
        (failure("RuntimeError: shapes cannot be multiplied"), None),
    ],
)
def test_what_has_changed(symptom, kind):
    assert kind_of(symptom) is kind


def test_mixed_devices_are_in_doubt_only_if_torch_has_changed():
    mixed = failure(f"RuntimeError: {MIXED}")
    assert at_sight(sides(), mixed) is None
    assert "cannot see where" in at_sight(sides(torch_differs=True), mixed)


@pytest.mark.parametrize(("on_gpu", "is_in_doubt"), [(9e8, True), (1e6, False)])
def test_the_hosts_memory_holds_the_gpus(on_gpu, is_in_doubt):
    said = at_sight(sides({"memory": 1e9}, {"memory": 2e9, "gpu-memory": on_gpu}), "memory")
    assert "--compare gpu-memory" in said if is_in_doubt else said is None


@pytest.mark.parametrize(("collectives", "is_in_doubt"), [(1000, True), (1, False)])
def test_time_in_gloo_is_not_nccls(collectives, is_in_doubt):
    said = at_sight(sides({"time": 1}, {"time": 2, "collectives": collectives}), "time")
    assert "--compare collectives" in said if is_in_doubt else said is None


@pytest.mark.parametrize(
    ("later", "is_in_doubt"),
    [(Audit({}, 1.4, 2), True), (Audit({}, 0.6, 2), False), (Audit({}, 1.4, 1), False)],
)
def test_time_is_in_doubt_if_other_operators_took_much_of_it(later, is_in_doubt):
    both = sides({"time": 1, "operators": 10}, {"time": 2, "operators": 30})
    said = by_audit(both, "time", Audit({}, 0.5, 1), later)
    assert "--compare operators" in said if is_in_doubt else said is None


@pytest.mark.parametrize(
    ("later", "symptom", "said"),
    [
        ({(0, "mm", 1): 3}, "loss", "kernel of mm"),
        ({(0, "mm", 1): 3}, "gpu-memory", None),
        ({(0, "mm", 2): 3, (1, "mm", 1): 3}, "loss", None),
        ({(0, "mkldnn_rnn", 1): 2}, "gpu-memory", "chose mkldnn_rnn"),
    ],
)
def test_two_torches_are_in_doubt_if_their_cpu_kernels_differ(later, symptom, said):
    both = sides(torch_differs=True)
    assert needs_audit(both, symptom) and not needs_audit(sides(), symptom)
    found = by_audit(both, symptom, Audit({(0, "mm", 1): 2}, 0, 0), Audit(later, 0, 0))
    assert said in found if said else found is None
