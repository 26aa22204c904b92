# /// script
# dependencies = ["torch", "numpy", "setuptools"]
#
# [tool.firstbad]
# title = "Triton's kernels give a GPU's numbers and errors"
# package = "torch"
# gpus = 1
# ///
import contextlib
import sys
from concurrent.futures import ThreadPoolExecutor

import torch
import triton
import triton.language as tl
from torch.testing import assert_close
from triton.language.extra import libdevice
from triton.language.extra.libdevice import tanh

HAS_BLOCK_POINTERS = tl.constexpr(triton.__version__.startswith("3.3."))


def empty(*shape, dtype=torch.float32):
    return torch.empty(shape, dtype=dtype, device="cuda")


def random(*shape, dtype=torch.float32):
    return torch.randn(shape, device="cuda").to(dtype)


@contextlib.contextmanager
def raises(kind, words):
    try:
        yield
    except kind as error:
        assert words in f"{error} {error.__cause__}", error
    else:
        raise AssertionError(f"no {kind.__name__}")


@triton.jit
def scaled(x, by=2):
    return x * by


@triton.jit
def softmax(source, target, width, BLOCK: tl.constexpr):
    places = tl.program_id(0) * width + tl.arange(0, BLOCK)
    inside = tl.arange(0, BLOCK) < width
    row = scaled(tl.load(source + places, mask=inside, other=-float("inf")).to(tl.float32))
    row = tl.exp(row - tl.max(row, 0))
    tl.store(target + places, row / tl.sum(row, 0), mask=inside)


def check_each_type():
    for dtype in (torch.float32, torch.float16, torch.bfloat16):
        x, y = random(3, 20, dtype=dtype), empty(3, 20, dtype=dtype)
        softmax[(3,)](x, y, 20, BLOCK=32, num_warps=2)
        assert_close(y, (2 * x.float()).softmax(1).to(dtype))


@triton.jit
def rounded(source, halves, bits):
    at = tl.arange(0, 256)
    x = tl.load(source + at).to(tl.bfloat16)
    tl.store(halves + at, tl.where(x < 0, tl.abs(x), x * x))
    tl.store(bits + at, x.to(tl.int16, bitcast=True))


def check_bfloat16_bit_for_bit():
    x, halves, bits = random(256), empty(256, dtype=torch.bfloat16), empty(256, dtype=torch.int16)
    x[:4] = torch.tensor([1 + 2**-8, 1 + 3 * 2**-8, 2 - 2**-9, float("inf")])
    rounded[(1,)](x, halves, bits)
    x = x.bfloat16()
    assert torch.equal(bits, x.view(torch.int16))
    assert torch.equal(halves, torch.where(x < 0, -x, x * x))


@triton.jit
def pythonic(out, low, high, flag):
    at = tl.arange(0, 8)
    tl.store(out + at, at >= low and at < high)
    tl.store(out + 8 + at, min(at, 3))
    for step in range(8):
        tl.store(out + 16 + step, (step - 5) // 2)
    tl.store(out + 24 + at, tl.where(~flag, at, -1))


def check_python_means_what_it_does_when_compiled():
    out = empty(4, 8, dtype=torch.int32)
    pythonic[(1,)](out, 2, 5, True)
    assert out.tolist() == [
        [0, 0, 1, 1, 1, 0, 0, 0],
        [0, 1, 2, 3, 3, 3, 3, 3],
        [-2, -2, -1, -1, 0, 0, 0, 1],
        [-1] * 8,
    ], out


@triton.jit
def extremes(source, out, halves, scale):
    at = tl.arange(0, 4)
    x = tl.load(source + at)
    tl.store(out + at, tl.maximum(x, 0.0))
    tl.store(out + 4 + at, x.to(tl.int32))
    tl.store(out + 8, tl.max(x, 0))
    tl.store(out + 9, tl.load(halves) * scale)


def check_nan_and_overflow():
    x, out = torch.tensor([float("nan"), -1.5, 2.5, 1e20], device="cuda"), empty(10)
    extremes[(1,)](x, out, torch.tensor([1000.0], device="cuda").half(), 1000.0)
    assert_close(out.cpu(), torch.tensor([0, 0, 2.5, 1e20, 0, -1, 2, 2**31, 1e20, 1e6]))


@triton.jit
def special(source, out):
    x = tl.load(source + tl.arange(0, 8))
    tl.store(out + tl.arange(0, 8), tanh(x) + libdevice.erf(x) + libdevice.pow(tl.abs(x), 1.5))


def check_libdevice():
    x, out = random(8), empty(8)
    special[(1,)](x, out)
    assert_close(out, x.tanh() + x.erf() + x.abs() ** 1.5)


@triton.autotune([triton.Config({"BLOCK": size}) for size in (64, 16, 32)], key=["size"])
@triton.heuristics({"EVEN": lambda given: given["size"] % given["BLOCK"] == 0})
@triton.jit
def product(a, b, out, size, BLOCK: tl.constexpr, EVEN: tl.constexpr):
    tl.static_assert(EVEN)
    rows = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)[:, None]
    columns = tl.program_id(1) * BLOCK + tl.arange(0, BLOCK)[None, :]
    total = tl.zeros((BLOCK, BLOCK), tl.float32)
    for start in tl.range(0, size, BLOCK):
        inner = start + tl.arange(0, BLOCK)
        left = tl.load(a + rows * size + inner[None, :])
        total += tl.dot(left, tl.load(b + inner[:, None] * size + columns))
    tl.store(out + rows * size + columns, total)


def check_autotuned_product():
    for dtype in (torch.float16, torch.bfloat16):
        a, b, out = random(32, 32, dtype=dtype), random(32, 32, dtype=dtype), empty(32, 32)
        product[lambda meta: (32 // meta["BLOCK"],) * 2](a, b, out, 32)
        assert_close(out, a.float() @ b.float(), atol=1e-4, rtol=1e-4)


@triton.jit
def ordered(source, out, total):
    at = tl.arange(0, 8)
    x = tl.load(source + at)
    tl.store(out + at, tl.sort(x))
    tl.store(out + 8 + at, tl.cumsum(x, 0))
    tl.store(out + 16 + at, tl.argmax(x, 0))
    tl.atomic_add(total, tl.sum(x, 0))


def check_the_standard_library():
    x, out, total = random(8), empty(3, 8), empty(1).zero_()
    ordered[(2, 3)](x, out, total)
    assert_close(out, torch.stack([x.sort().values, x.cumsum(0), x.argmax().expand(8).float()]))
    assert_close(total[0], 6 * x.sum())


@triton.autotune([triton.Config({"BLOCK": n}) for n in (4, 8)], key=[], reset_to_zero=["total"])
@triton.jit
def summed(source, total, size, BLOCK: tl.constexpr):
    start = tl.program_id(0) * BLOCK
    if HAS_BLOCK_POINTERS:
        block = tl.make_block_ptr(source, (size,), (1,), (start,), (BLOCK,), (0,))
        x = tl.load(block, boundary_check=(0,), padding_option="zero")
    else:
        at = start + tl.arange(0, BLOCK)
        x = tl.load(source + at, at < size, 0)
    tl.atomic_add(total, tl.sum(x, 0))


def check_block_pointers_and_reset():
    x, total = random(7), random(1)
    summed[(2,)](x, total, 7)
    assert_close(total[0], x.sum())


def check_threads():
    def launch(size):
        x, y = random(20, size), empty(20, size)
        softmax[(20,)](x, y, size, BLOCK=size)
        assert_close(y, (2 * x).softmax(1))

    with ThreadPoolExecutor(2) as pool:
        list(pool.map(launch, (2, 4, 8, 16, 64, 128)))


def check_errors():
    x = random(1, 20)
    with raises(ValueError, "Pointer argument (at 1) cannot be accessed from Triton"):
        softmax[(1,)](x, x.cpu(), 20, BLOCK=32)
    with raises(triton.CompilationError, "power of 2"):
        softmax[(1,)](x, x, 20, BLOCK=20)
    with raises(RuntimeError, "invalid argument"):
        softmax[(1, 70000)](x, x, 20, BLOCK=32)
    with raises(RuntimeError, "outside of the scope of a kernel"):
        scaled(1)


for name, check in list(globals().items()):
    if name.startswith("check_") and (name in sys.argv[1:] or not sys.argv[1:]):
        check()
        print("ok", name)
