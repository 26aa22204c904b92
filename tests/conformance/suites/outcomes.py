"""Write down what each operator does with right and wrong inputs, to compare two kinds of GPU.

Run `python outcomes.py FILE` on a real GPU and on a virtual one, under the same torch, and compare
the files with `compare_outcomes.py`.
After a crash it goes on with the next operator. `PART=2/16` takes a part of them.
"""

import contextlib
import functools
import os
import sys
import warnings

import torch
from samples import DTYPES, call, changed, gradients, moved, operators, samples, short, tensors_in

warnings.simplefilter("ignore")


def outcome(run):
    try:
        results = tensors_in(run())
        torch.cuda.synchronize()
    except Exception as error:
        return f"! {type(error).__name__}: {str(error).strip().partition(chr(10))[0][:200]}"
    return " ".join(f"{short(one.dtype)}@{one.device.type}" for one in results)


def both_ways(op, arguments, context=contextlib.nullcontext):
    def run():
        with context():
            results = call(op, arguments)
        return results, gradients(results, arguments)

    return outcome(run)


def with_one(arguments, odd, *where):
    return changed(arguments, lambda one: moved(one, *where) if one is odd else one)


def variants(op, arguments):
    """Each input in turn on the host, and in another type; then all under autocast."""
    given = tensors_in(arguments)
    for at, odd in enumerate(given[:4] if len(given) > 1 else []):
        yield f"host{at}", both_ways(op, with_one(arguments, odd, "cpu"))
        if odd.dtype == torch.float32:
            yield f"bfloat16-{at}", both_ways(op, with_one(arguments, odd, torch.bfloat16))
    yield "autocast", both_ways(op, arguments, lambda: torch.autocast("cuda", torch.bfloat16))
    halves = changed(arguments, lambda t: moved(t, torch.half) if t.is_floating_point() else t)
    yield "autocast-half", both_ways(op, halves, lambda: torch.autocast("cuda"))


def outcomes(name, op):
    for dtype in reversed(DTYPES):  # wrong inputs come last, since they may crash it
        has_grad = op.supports_autograd and (dtype.is_floating_point or dtype.is_complex)
        with contextlib.suppress(Exception):  # some have no samples of a type that they refuse
            made = samples(op, "cuda", dtype, 4, has_grad)
            keyed = {f"{name} {short(dtype)} {at}": one for at, one in enumerate(made)}
            for key, arguments in keyed.items():
                yield f"{key} forward", outcome(functools.partial(call, op, arguments))
                if has_grad:
                    yield f"{key} backward", both_ways(op, arguments)
            for key, arguments in keyed.items() if dtype == torch.float32 else ():
                yield from ((f"{key} {how}", said) for how, said in variants(op, arguments))


part, parts = map(int, os.environ.get("PART", "1/1").split("/"))
with open(sys.argv[1], "a+", buffering=1) as file:
    file.seek(0)
    begun = {line.split()[0] for line in file}
    for name, op in list(operators().items())[part - 1 :: parts]:
        if name not in begun and (name in sys.argv[2:] or not sys.argv[2:]):
            print(name, file=file)
            for key, said in outcomes(name, op):
                print(key, said, sep="\t", file=file)
                if "CUDA error" in said and "!" in outcome(lambda: torch.ones(1).cuda()):
                    sys.exit("CUDA is unusable now. Start again to go on.")
