# /// script
# requires-python = ">=3.10"
# dependencies = ["torch", "numpy<2", "flash-attn"]
#
# [tool.firstbad]
# package = "torch"
# gpus = 1
# ///
"""flash-attn's functions agree with plain attention, and refuse what its kernels cannot take."""

import inspect
import math
import re

import flash_attn as fa
import torch
from flash_attn.bert_padding import pad_input, unpad_input
from flash_attn.layers.rotary import apply_rotary_emb
from flash_attn.ops.triton.rotary import apply_rotary
from torch.utils.checkpoint import checkpoint

RELEASE = tuple(map(int, fa.__version__.split(".")[:2]))
KNOWN = inspect.signature(fa.flash_attn_func).parameters
assert ("softcap" in KNOWN) == (RELEASE >= (2, 6))
torch.manual_seed(0)


def random(*shape):
    return torch.randn(shape, device="cuda").half().requires_grad_()


def lengths(*values):
    return torch.tensor(values, dtype=torch.int32, device="cuda")


def plain(q, k, v, causal=False, window_size=(-1, -1), softcap=0, alibi_slopes=None, **more):
    """Of one sequence, in float64."""
    q, k, v = (one.double() for one in (q, k, v))
    shared = [head * k.shape[1] // q.shape[1] for head in range(q.shape[1])]
    scores = torch.einsum("ihd,jhd->hij", q, k[:, shared])
    scores = scores * more.get("softmax_scale", q.shape[-1] ** -0.5)
    scores = softcap * torch.tanh(scores / softcap) if softcap else scores
    i = torch.arange(len(k) - len(q), len(k), device="cuda")[:, None]
    j = torch.arange(len(k), device="cuda")
    if alibi_slopes is not None:
        scores = scores - alibi_slopes[:, None, None] * (i - j).abs()
    left, right = (size if size >= 0 else 10**6 for size in window_size)
    seen = (j >= i - left) & (j <= i + (0 if causal else right))
    weights = scores.masked_fill(~seen, -1e9).softmax(-1) * seen
    return torch.einsum("hij,jhd->ihd", weights, v[:, shared]).half()


def close(got, wanted):
    torch.testing.assert_close(got, wanted, atol=4e-3, rtol=4e-3)


def agree(got, wanted, *inputs):
    close(got, wanted)
    gradient = torch.randn_like(got)
    close(*(torch.autograd.grad(out, inputs, gradient) for out in (got, wanted)))


def refuses(words, function, *args):
    try:
        function(*args)
    except RuntimeError as error:
        assert re.search(words, str(error)), error
    else:
        raise AssertionError(f"it should have said: {words}")


SLOPES = torch.tensor([0.5, 0.25, 0.1, 0.0], device="cuda")
WAYS = [
    {},
    {"causal": True},
    {"causal": True, "window_size": (3, 3)},
    {"window_size": (2, 1), "softmax_scale": 0.3},
    {"causal": True, "softcap": 1.5, "alibi_slopes": SLOPES},
]
for way in (way for way in WAYS if way.keys() <= KNOWN.keys()):
    for queries, keys in [(7, 7), (1, 9), (9, 5), (300, 310)]:
        q, k, v = random(2, queries, 4, 12), random(2, keys, 2, 12), random(2, keys, 2, 12)
        wanted = torch.stack([plain(*row, **way) for row in zip(q, k, v, strict=True)])
        agree(fa.flash_attn_func(q, k, v, **way), wanted, q, k, v)
    q, k, v = random(12, 4, 8), random(15, 1, 8), random(15, 1, 8)
    got = fa.flash_attn_varlen_func(
        q, k, v, lengths(0, 5, 5, 12), lengths(0, 6, 8, 15), 7, 7, **way
    )
    wanted = [plain(q[:5], k[:6], v[:6], **way), plain(q[5:], k[8:], v[8:], **way)]
    agree(got, torch.cat(wanted), q, k, v)

# A padded batch, with queries, keys and values in one tensor.
qkv, mask = random(2, 6, 3, 2, 8), torch.tensor([[0, 0, 1, 1, 1, 1], [1] * 6], device="cuda")
rows, indices, ends, longest, *used = unpad_input(qkv, mask)
assert (ends.tolist(), longest, len(used)) == ([0, 4, 10], 6, RELEASE >= (2, 7))
got = pad_input(fa.flash_attn_varlen_qkvpacked_func(rows, ends, longest), indices, 2, 6)
assert not got[0, :2].any()
wanted = torch.cat([plain(*qkv[0, 2:].unbind(1)), plain(*qkv[1].unbind(1))])
agree(got[mask.bool()], wanted, qkv)

# A cache is written in place, and read up to each sequence's length.
q, k, v, caches = *(random(2, 1, 2, 8) for _ in "qkv"), random(2, 2, 9, 2, 8).detach()
got = fa.flash_attn_with_kvcache(q, *caches, k, v, cache_seqlens=lengths(3, 8), causal=True)
for row, old in enumerate((3, 8)):
    assert torch.equal(caches[0, row, old], k[row, 0])
    close(got[row], plain(q[row], *caches[:, row, : old + 1]))

# Dropout keeps the mean, and the backward pass drops what the forward pass did.
q, k, v = random(1, 64, 2, 64), random(1, 64, 2, 64), torch.eye(64, device="cuda").half()
v = v[None, :, None].repeat(1, 1, 2, 1).requires_grad_()
for call in (fa.flash_attn_func, lambda *a: checkpoint(fa.flash_attn_func, *a, use_reentrant=True)):
    weights, v.grad = call(q, k, v, 0.25), None
    weights.sum().backward()
    assert 0.2 < (weights == 0).float().mean() < 0.3
    assert math.isclose(weights.float().sum(-1).mean().item(), 1, abs_tol=0.05)
    close(v.grad[0, :, :, 0], weights[0].float().sum(0).T.half())

x, angles = random(1, 5, 2, 12), torch.rand(7, 4, device="cuda")
turn, tables = torch.polar(torch.ones_like(angles), angles), (angles.cos(), angles.sin())
turned = torch.complex(x[..., :4].float(), x[..., 4:8].float()) * turn[2:, None]
wanted = torch.cat([turned.real.half(), turned.imag.half(), x[..., 8:]], -1)
agree(apply_rotary_emb(x, *tables, seqlen_offsets=2), wanted, x)
twice = apply_rotary(torch.cat([x[0], x[0]]), *tables, 2, lengths(0, 5, 10), 5)
close(twice, torch.cat([wanted[0], wanted[0]]))

q = random(1, 1024, 2, 8)
torch.cuda.reset_peak_memory_stats()
before = torch.cuda.memory_allocated()
fa.flash_attn_func(q, q, q).sum().backward()
assert torch.cuda.max_memory_allocated() - before < 10 * q.numel() * 2, "it held the scores"

q, wide = random(1, 4, 4, 8), random(1, 1, 1, 264)
refuses("only support fp16 and bf16", fa.flash_attn_func, *[q.float()] * 3)
refuses("query and key must have the same dtype", fa.flash_attn_func, q, q.bfloat16(), q)
refuses("must be on CUDA|from the 'CPU' backend", fa.flash_attn_func, *[q.cpu()] * 3)
refuses("must divide number of heads", fa.flash_attn_func, q, q[:, :, :3], q[:, :, :3])
refuses("v must have shape", fa.flash_attn_func, q, q, q[:, :2])
refuses("at most 256", fa.flash_attn_func, wide, wide, wide)
for words, ends in [("dtype int32", lengths(0, 4).long()), ("on CUDA", lengths(0, 4).cpu())]:
    refuses(
        f"cu_seqlens_q must .*{words}", fa.flash_attn_varlen_func, *[q[0]] * 3, ends, ends, 4, 4
    )
