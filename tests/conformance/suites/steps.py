"""Take a training step, and compare two."""

import contextlib
import math
import random
from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
import torch


@dataclass
class Step:
    loss: float
    gradients: dict

    def norm(self):
        return math.hypot(*map(np.linalg.norm, self.gradients.values()))

    def errors(self, wanted):
        """Return how far each gradient is from the wanted one. A missing one counts as zeros."""
        return {
            name: np.linalg.norm(self.gradients.get(name, 0) - wanted.gradients.get(name, 0))
            for name in {**wanted.gradients, **self.gradients}
        }

    def distance(self, wanted):
        """Return the larger relative error, of the loss or of all gradients as one."""
        of_loss = abs(self.loss - wanted.loss) / max(abs(wanted.loss), 1)
        return np.max([of_loss, math.hypot(*self.errors(wanted).values()) / wanted.norm()])


def assert_agrees(got, wanted, varied=None):
    """Compare steps in float32: the loss, and each gradient by itself."""
    floor = 1e-5 * wanted.norm()
    wrong = [
        name
        for name, error in got.errors(wanted).items()
        if not error <= floor + 1e-3 * np.linalg.norm(wanted.gradients.get(name, 0))
    ]
    if wrong or not math.isclose(got.loss, wanted.loss, rel_tol=1e-4, abs_tol=1e-5):
        is_chance = varied and _is_chance(got.distance(wanted) / 10, wanted, varied, nudge=1e-6)
        assert is_chance, f"the loss is {got.loss} for {wanted.loss}; gradients differ in {wrong}"


def assert_roughly_agrees(got, exact, rough, varied):
    """Hold a step in bfloat16 to the exact one, within 5% or five times the CPU's own error."""
    distance = got.distance(exact)
    if not distance <= 0.05 and not _is_chance(distance / 5, exact, varied, nudge=2**-8):
        usual = rough().distance(exact)
        assert distance <= 5 * usual, f"it is {distance:.1%} off, and on the CPU {usual:.1%}"


def _is_chance(distance, wanted, varied, nudge):
    """Whether the CPU's own step moves as far, with another seed and weights rounded otherwise.

    A GPU draws other numbers than the CPU, and its rounding may break a tie the other way.
    """
    return any(distance <= varied(seed, nudge).distance(wanted) for seed in (1, 2, 3))


def nudged(model, seed, nudge):
    torch.manual_seed(seed)
    for one in model.parameters():
        if nudge and one.is_floating_point():
            one.data = one.data * (1 + nudge * torch.randn(one.shape))
    return model


def step(model, inputs, device, dtype=torch.float32, within=contextlib.nullcontext, seed=0):
    """Run forward and backward, and put back what that changed in the model."""
    buffers = [(one, one.clone()) for one in model.buffers()] if device == "cpu" else []
    try:
        loss = loss_of(model, moved(inputs, device, dtype), within, seed)
        loss.backward()
        assert loss.device.type == torch.device(device).type, f"the loss is on {loss.device}"
        return Step(loss.item(), dict(_gradients(model)))
    finally:
        model.zero_grad(set_to_none=True)
        for one, before in buffers:
            one.data = before


def _gradients(model):
    for name, one in model.named_parameters():
        if one.grad is not None:
            assert one.grad.device == one.device, f"{name}'s gradient is on {one.grad.device}"
            yield name, array(one.grad)


def array(tensor):
    return tensor.detach().to("cpu", torch.float64).numpy()


def loss_of(model, inputs, within=contextlib.nullcontext, seed=0):
    """Return the model's own loss if it gives one, or else one that all its outputs go into."""
    for seeder in (random.seed, np.random.seed, torch.manual_seed):
        seeder(seed)
    with within():
        outputs = model(**inputs)
    loss = outputs.get("loss") if isinstance(outputs, Mapping) else None
    if torch.is_tensor(loss):
        return loss.mean()
    # A plain mean of squares would be a constant after a layer norm.
    parts = [one.float().nan_to_num(0, 0, 0) for one in tensors_in(outputs) if one.requires_grad]
    return sum((one + 1).cos().mean().to(parts[0].device) for one in parts if one.numel())


def tensors_in(value):
    if torch.is_tensor(value):
        yield value
    elif isinstance(value, (Mapping, list, tuple)):
        for one in value.values() if isinstance(value, Mapping) else value:
            yield from tensors_in(one)


def moved(value, device, dtype=torch.float32):
    if isinstance(value, dict):
        return {name: moved(one, device, dtype) for name, one in value.items()}
    if isinstance(value, list):  # targets, which stay in float32
        return [moved(one, device) for one in value]
    if torch.is_tensor(value):
        return value.to(device, dtype if value.is_floating_point() else None, copy=True)
    return value
