# /// script
# dependencies = ["torch", "numpy", "setuptools"]
#
# [tool.firstbad]
# title = "Healthy CUDA code that takes another path in torch's C++ than on the CPU"
# package = "torch"
# files = ["checks.py"]
# gpus = 2
# ///
"""Written for real GPUs, of which one is enough."""

import copy
import gc
import io
import math

import torch
from checks import CPU, FIRST, SECOND, ones, raises, run_all, since
from torch import nn
from torch.testing import assert_close


def check_assigning_through_indices_on_the_host():
    x = torch.zeros(2, 3, device=SECOND)
    x[:, [0, 2]] = -math.inf
    x[torch.tensor([False, True])] = 1.0
    x[torch.tensor([0]), 1] = 2.0
    assert x.tolist() == [[-math.inf, 2, -math.inf], [1, 1, 1]]
    with raises("same device"):
        x.index_fill_(0, torch.tensor([0]), 1.0)
    on_host = torch.ones(3)
    on_host[ones(1).long()], on_host[torch.arange(3).cuda() > 1] = 0.0, 2.0
    assert on_host.tolist() == [1, 0, 2]
    assert on_host.index_put((ones(1).long(),), torch.ones(1)).device == CPU


def check_gradients_go_back_to_their_devices():
    scalar, row = nn.Parameter(torch.tensor(2.0)), nn.Parameter(torch.ones(2))
    weight, target = ones(3, requires_grad=True), torch.zeros(3)
    x = weight * scalar
    x[:2] = row
    target.copy_(x).sum().backward()
    assert [one.grad.device for one in (scalar, row, weight)] == [CPU, CPU, FIRST]
    assert (scalar.grad.item(), weight.grad.tolist()) == (1, [0, 0, 2])
    row.data, row.grad = row.data.cuda(), None
    row.sum().backward(torch.tensor(1.0))
    assert row.grad.device == FIRST


def check_a_saved_tensor_stays_on_its_gpu():
    x = ones(2, device=SECOND)
    torch.save(x, io.BytesIO())
    cycle = [x.untyped_storage()]
    cycle.append(cycle)
    del cycle
    gc.collect()
    assert x.device == SECOND


def check_lazy_modules():
    layer = nn.LazyLinear(3).to(SECOND)
    assert layer(ones(2, 5, device=SECOND)).device == layer.weight.device == SECOND


def check_subclasses_see_calls_as_they_were_written():
    seen = []

    class Tagged(torch.Tensor):
        @classmethod
        def __torch_function__(cls, function, types, args=(), kwargs=None):
            seen.extend(args[1:] if function is torch.Tensor.to else ())
            return super().__torch_function__(function, types, args, kwargs)

    moved = Tagged(torch.ones(2)).to("cuda")
    assert (type(moved), moved.device, seen) == (Tagged, FIRST, ["cuda"])


def check_capturable_optimizers():
    twin = nn.Linear(4, 4)
    model = copy.deepcopy(twin).cuda()
    for net in (twin, model):
        optimizer = torch.optim.AdamW(net.parameters(), lr=0.1, capturable=net is model)
        net(ones(4, device=net.bias.device)).square().sum().backward()
        optimizer.step()
    assert_close(model.weight.cpu(), twin.weight, atol=1e-4, rtol=1e-4)


def check_the_default_type_of_tensor():
    torch.set_default_tensor_type(torch.cuda.HalfTensor)
    made = [torch.ones(1), torch.Tensor(2), nn.Linear(1, 1).weight]
    torch.set_default_tensor_type(torch.FloatTensor)
    assert {(one.device, one.dtype) for one in made} == {(FIRST, torch.float16)}
    assert torch.ones(1).device == CPU


def check_ways_out_and_back():
    x = ones(2, device=SECOND)
    assert torch.utils.dlpack.from_dlpack(torch.utils.dlpack.to_dlpack(x)).device == SECOND
    assert x.untyped_storage().cpu().device == CPU and torch.get_device(x) == SECOND.index
    parts = torch._utils._unflatten_dense_tensors(x, [x, x[:0]])
    assert [one.device for one in parts] == [SECOND, SECOND]
    if hasattr(torch.jit, "save"):
        torch.jit.save(torch.jit.trace(nn.Linear(2, 2), x.cpu()), file := io.BytesIO())
        assert torch.jit.load(io.BytesIO(file.getvalue()), SECOND)(x).device == SECOND


def check_recurrent_layers_under_autocast():
    with torch.autocast("cuda"):
        assert nn.LSTM(2, 2).cuda()(nn.Linear(2, 2).cuda()(ones(3, 1, 2)))[0].dtype == torch.float16


def check_autocast_ends_after_an_error():
    try:
        with torch.autocast("cuda"):
            ones(2, 3) @ ones(2, 3)
    except RuntimeError as error:
        kept = error
    del kept
    assert (ones(2, 2) @ ones(2, 2)).dtype == torch.float32


def check_autocast_leaves_a_type_that_is_asked_for():
    with torch.autocast("cuda"):
        assert torch.linalg.vector_norm(ones(2).half(), dtype=torch.half).dtype == torch.half


def check_profiling():
    kinds = [torch.profiler.ProfilerActivity.CPU, torch.profiler.ProfilerActivity.CUDA]
    with torch.profiler.profile(activities=kinds) as profile:
        ones(2).sin()
    assert "aten::sin" in profile.key_averages().table()


@since("2.11")
def check_tracing_with_proxies():
    traced = torch.fx.symbolic_trace(lambda x: x + torch.ones(x.shape, device=x.device))
    assert traced(ones(2)).tolist() == [2, 2]


@since("2.4")
def check_a_librarys_operator_for_any_device():
    @torch.library.custom_op("mine::shift", mutates_args=())
    def shift(x: torch.Tensor, on_host: bool) -> torch.Tensor:
        return x + torch.ones(2, device="cpu" if on_host else x.device)

    assert shift(ones(2), False).device == FIRST
    with raises("same device"):
        shift(ones(2), True)


@since("2.5")
def check_higher_order_and_jagged():
    assert torch.cond(ones(1).sum() > 0, torch.sin, torch.cos, (ones(2),)).device == FIRST
    rows = [torch.randn(length, 2, 8, device="cuda").bfloat16() for length in (2, 3)]
    x = torch.nested.nested_tensor(rows, layout=torch.jagged, requires_grad=True).transpose(1, 2)
    got = nn.functional.scaled_dot_product_attention(x, x, x).unbind()[1]
    wanted = nn.functional.scaled_dot_product_attention(*[rows[1].transpose(0, 1)] * 3)
    assert_close(got, wanted, atol=0.05, rtol=0.05)


@since("2.6")
def check_export():
    layer = nn.TransformerEncoderLayer(8, 2, dropout=0.0, batch_first=True).cuda()
    x = torch.randn(2, 3, 8, device="cuda")
    assert_close(torch.export.export(layer, (x,)).module()(x), layer(x))

    class Counting(nn.Module):
        def forward(self, x):
            return x + torch.arange(2, device=x.device)

    assert torch.export.export(Counting(), (ones(2),), strict=True).module()(ones(2)).is_cuda


def check_the_figures_of_a_gpu():
    figures = torch.cuda.get_device_properties(0)
    assert figures.name in repr(figures) and figures.multi_processor_count > 0
    assert torch.__version__ < "2.5" or figures.L2_cache_size > 0
    assert torch.cuda.Stream.priority_range()[0] == 0


run_all(globals())
