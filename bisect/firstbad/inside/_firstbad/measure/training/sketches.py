"""Sum a tensor up in a few numbers, from which its distance to another can be estimated.

They are its products with fixed vectors of random signs. Those are linear, mind the order of the
elements, and keep distances (Johnson and Lindenstrauss). No generator of the program is touched.
"""

from __future__ import annotations

import functools
import math
import random
from typing import Any

import torch

_WIDTH, _PRODUCTS = 1021, 6
_PART = _WIDTH * 1021
"""This many elements are copied at a time."""


def sketch(tensor: Any) -> dict[str, Any]:
    with torch.no_grad():
        flat = getattr(tensor, "_local_tensor", tensor).detach()  # of a DTensor, this rank's part
        if flat.is_sparse:
            flat = flat.to_dense()
        flat = (torch.view_as_real(flat) if flat.is_complex() else flat).reshape(-1)
        products, squares, nonfinite = [0.0] * _PRODUCTS, 0.0, 0
        for number, start in enumerate(range(0, flat.numel(), _PART)):
            part = flat[start : start + _PART].cpu().double()
            # A mask's "minus infinity" is often the lowest number, which would drown all others.
            usable = part.abs() < 1e30
            nonfinite += part.numel() - int(usable.sum())
            part = torch.where(usable, part, torch.zeros_like(part))
            squares += float(part.square().sum())
            rows = torch.nn.functional.pad(part, (0, -len(part) % _WIDTH)).view(-1, _WIDTH)
            found = ((rows @ _signs(-1)) * _signs(number)[: len(rows)]).sum(0).tolist()
            products = [total + one for total, one in zip(products, found)]
    kind = str(flat.dtype).rpartition(".")[2]
    about = {"count": flat.numel(), "dtype": kind, "nonfinite": nonfinite}
    return dict(about, norm=math.sqrt(squares), products=products)


@functools.lru_cache(maxsize=64)
def _signs(seed: int) -> Any:
    draw = random.Random(seed + 1)
    signs = [[draw.choice((-1.0, 1.0)) for _ in range(_PRODUCTS)] for _ in range(_WIDTH)]
    return torch.tensor(signs, dtype=torch.float64, device="cpu")
