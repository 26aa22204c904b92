# /// script
# dependencies = ["deepspeed", "torch", "numpy", "setuptools"]
#
# [tool.firstbad]
# title = "DeepSpeed trains to the weights that plain torch gives"
# package = "torch"
# ranks = 2
# launcher = "torchrun"
# ///
import copy
import sys

import torch
import torch.utils.cpp_extension
from torch import nn
from torch.testing import assert_close

torch.utils.cpp_extension.CUDA_HOME = None  # as on a laptop

import deepspeed  # noqa: E402
from deepspeed.ops.adam import FusedAdam  # noqa: E402
from deepspeed.ops.lion import FusedLion  # noqa: E402

deepspeed.init_distributed()
RANK = torch.distributed.get_rank()
torch.cuda.set_device(RANK)
ADAM = {"lr": 0.01, "eps": 1e-3, "weight_decay": 0.1}
DTYPES = {"fp32": torch.float32, "bf16": torch.bfloat16, "fp16": torch.float16}


def stepped(model, optimizer, batches):
    for batch in batches:
        model(batch).square().mean().backward()
        optimizer.step()
        optimizer.zero_grad()
    return list(model.parameters())


def start():
    torch.manual_seed(0)
    return nn.Sequential(nn.Linear(8, 8), nn.Tanh(), nn.Linear(8, 2)), torch.randn(3, 2, 4, 8)


def check_training(stage, precision, **zero):
    model, batches = start()
    plain = copy.deepcopy(model)
    expected = stepped(plain, torch.optim.AdamW(plain.parameters(), **ADAM), batches)
    buckets = dict.fromkeys(("reduce_bucket_size", "allgather_bucket_size"), 1000)
    config = {
        "train_micro_batch_size_per_gpu": 4,
        "optimizer": {"type": "AdamW", "params": ADAM},
        "zero_optimization": {"stage": stage, **buckets, **zero},
        "gradient_clipping": 0.0,
        "bf16": {"enabled": precision == "bf16"},
        "fp16": {"enabled": precision == "fp16", "initial_scale_power": 8},
    }
    engine, *_ = deepspeed.initialize(
        model=model, model_parameters=model.parameters(), config=config
    )
    for batch in batches:
        engine.backward(engine(batch[RANK].to("cuda", DTYPES[precision])).square().mean())
        engine.step()
    with deepspeed.zero.GatheredParameters(list(model.parameters())):
        assert all(one.device == torch.device("cuda", RANK) for one in model.parameters())
        found = [one.detach().float().cpu().clone() for one in model.parameters()]
    # Three steps move a weight by up to 0.03.
    tolerance = {"fp32": 1e-5, "fp16": 1e-3, "bf16": 4e-3}[precision]
    assert_close(found, expected, atol=tolerance, rtol=0)


def check_fused_optimizers():
    plain, batches = start()
    model = copy.deepcopy(plain).cuda()
    fused = FusedAdam(model.parameters(), adam_w_mode=False, **ADAM)
    expected = stepped(plain, torch.optim.Adam(plain.parameters(), **ADAM), batches)
    assert_close(stepped(model, fused, batches.cuda()), expected, check_device=False)

    weight = nn.Parameter(torch.ones(2, device="cuda"))
    weight.grad = torch.tensor([3.0, -0.1], device="cuda")
    FusedLion([weight], lr=0.1, weight_decay=0.5).step()
    assert_close(weight.tolist(), [0.85, 1.05], atol=1e-6, rtol=0)

    try:
        stepped(plain, FusedAdam(plain.parameters()), batches)
    except RuntimeError as error:
        assert "expected input to be on cuda" in str(error)
    else:
        raise AssertionError("FusedAdam ran on the host")


if "offload" in sys.argv:  # which builds DeepSpeed's Adam for the CPU
    host = {"device": "cpu", "pin_memory": True}
    check_training(2, "bf16", offload_optimizer=host)
    check_training(3, "fp16", offload_optimizer=host, offload_param=host)
else:
    check_fused_optimizers()
    check_training(0, "fp32")
    for stage in (1, 2, 3):
        for precision in DTYPES:
            check_training(stage, precision)
