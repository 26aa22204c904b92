# /// script
# dependencies = ["torch", "numpy", "safetensors", "packaging"]
#
# [tool.firstbad]
# title = "One process on two GPUs behaves as CUDA's documentation says"
# package = "torch"
# files = ["checks.py"]
# gpus = 2
# gpu-memory = 1
# ///
"""Written for real GPUs."""

import contextlib
import copy
import io
import os
import pickle
import threading

import numpy as np
import safetensors.torch
import torch
from checks import CPU, FIRST, SECOND, ones, raises, run_all
from torch import nn
from torch.nn import functional as F
from torch.testing import assert_close
from torch.utils.checkpoint import checkpoint

MIXED = "Expected all tensors to be on the same device"


def check_reports():
    assert torch.cuda.is_available() and torch.cuda.device_count() == 2
    assert torch.cuda.is_bf16_supported() and torch.version.cuda
    with torch.cuda.device(1):
        assert torch.cuda.current_device() == 1 and ones(1).device == SECOND
    assert torch.cuda.current_device() == 0 and torch.device(1) == SECOND
    if hasattr(torch, "accelerator"):
        assert torch.accelerator.current_accelerator().type == "cuda"
        assert torch.accelerator.device_count() == 2
    with raises("invalid device ordinal"):
        ones(1, device="cuda:2")
    assert repr(ones(1, device=1)) == "tensor([1.], device='cuda:1')"
    assert ones(1).type() == "torch.cuda.FloatTensor"
    assert isinstance(torch.cuda.LongTensor([1]), torch.cuda.LongTensor)


def check_factories():
    x, array = ones(2, device=1), np.ones(2, np.float32)
    on_second = [
        *(torch.zeros_like(x), x.new_zeros(1), x.new_tensor([1]), x.new(3), torch.as_tensor(x)),
        *(torch.tensor([1], device=1), torch.as_tensor(array, device=1), torch.arange(2).to(x)),
        *(torch.hann_window(4, device=1), torch.ones(2).type_as(x), copy.deepcopy(x), x.half()),
        *(F.one_hot(x.long()), x[torch.tensor([0])], x[[0]], x * torch.tensor(2.0), x.data),
    ]
    assert [one.device for one in on_second] == [SECOND] * len(on_second)
    on_host = [torch.zeros_like(x, device="cpu"), torch.from_numpy(array), x.cpu(), torch.ones(1)]
    assert [one.device for one in on_host] == [CPU] * 4
    with torch.device("cuda:1"):
        assert (nn.Linear(1, 1).weight.device, torch.tensor(1).device) == (SECOND, SECOND)
    with torch.device("meta"):
        layer = nn.Linear(1, 1)
    assert layer.to_empty(device="cuda").weight.device == FIRST
    assert torch.tensor([1.0], device="cuda", requires_grad=True).is_leaf


def check_moves_copy():
    host = torch.zeros(2)
    gpu = host.cuda()
    gpu += 1
    assert host.sum() == 0 and gpu.cuda() is gpu and gpu.to("cuda:0") is gpu
    gpu.cpu().zero_()
    assert gpu.sum() == 2


def check_mixing():
    x = ones(2, 2)
    for other in (torch.ones(2, 2), ones(2, 2, device=1), torch.from_numpy(np.ones((2, 2), "f"))):
        for mix in (torch.add, torch.mm, lambda a, b: torch.cat([a, b])):
            with raises(MIXED):
                mix(x, other)
    with raises(f"{MIXED}.*index.*index_select"):
        nn.Embedding(2, 2).cuda()(torch.tensor([0]))
    with raises(MIXED):
        torch.tensor(0.0).add_(x.sum())
    with raises("indices should be either on cpu"):
        torch.ones(2)[ones(1).long()]
    with raises(r"Input type \(torch.FloatTensor\) and weight type \(torch.cuda.FloatTensor\)"):
        nn.Conv1d(1, 1, 1).cuda()(torch.ones(1, 1, 1))
    with raises("can't convert cuda:0 device type tensor to numpy"):
        np.asarray(x)
    x.copy_(torch.ones(2, 2))
    x[0] = torch.zeros(2)
    assert x.tolist() == [[0, 0], [1, 1]] and x.numpy(force=True).sum() == 2


def check_backward():
    first, second = nn.Linear(2, 2).to(0), nn.Linear(2, 2).to(1)
    x, seen = torch.ones(3, 2, requires_grad=True), []
    middle = first(x.cuda())
    middle.register_hook(lambda grad: seen.append(grad.device))
    F.cross_entropy(second(middle.to(1))[1:], ones(2, device=1).long()).backward()
    grads = (x.grad, first.weight.grad, second.weight.grad)
    assert [*(grad.device for grad in grads), *seen] == [CPU, FIRST, SECOND, FIRST]


def check_inference_mode():
    with torch.inference_mode():
        check_moves_copy()
        check_mixing()
        check_factories()
        packed = nn.utils.rnn.pack_padded_sequence(ones(3, 2, 4), torch.tensor([3, 2]))
        assert nn.GRU(4, 4).cuda()(packed)[1].device == FIRST
        with torch.autocast("cuda"):
            assert (ones(2, 2) @ ones(2, 2)).dtype == torch.float16


def check_sparse_gradients():
    table = nn.Embedding(4, 2, sparse=True).to(1)
    table(ones(1, device=1).long()).sum().backward()
    torch.optim.SGD(table.parameters(), 0.1).step()
    assert table.weight.grad.device == SECOND


def check_function_transforms():
    gradient = torch.func.grad(lambda x: (x * torch.ones(2, device=x.device)).sum())
    assert torch.func.vmap(gradient)(ones(3, 2)).device == FIRST


def check_layers_with_fast_paths():
    layer = nn.TransformerEncoderLayer(4, 2, 8, batch_first=True)
    encoder, padding = nn.TransformerEncoder(layer, 1).cuda().eval(), ones(2, 3).bool()
    padding[:, :2] = False
    with torch.no_grad():
        assert encoder(ones(2, 3, 4), src_key_padding_mask=padding).device == FIRST
    assert torch.distributions.Normal(ones(2), 1.0).sample().device == FIRST
    assert nn.BatchNorm1d(2).cuda()(ones(3, 2)).is_cuda


def check_threads():
    x, seen = ones(1, device=1), []
    thread = threading.Thread(target=lambda: seen.extend([(x + 1).device, ones(1).device]))
    with torch.cuda.device(1):
        thread.start()
        thread.join()
    assert seen == [SECOND, FIRST]


def check_saving():
    data = {"a": torch.arange(3.0, device=1), "b": torch.ones(1)}
    torch.save(data, file := io.BytesIO())
    for location, wanted in [(None, [SECOND, CPU]), ("cpu", [CPU, CPU]), ("cuda", [FIRST, FIRST])]:
        loaded = torch.load(io.BytesIO(file.getvalue()), map_location=location)
        assert [one.device for one in loaded.values()] == wanted
        assert loaded["a"].tolist() == [0, 1, 2]
    assert pickle.loads(pickle.dumps(data))["a"].device == SECOND
    safetensors.torch.save_file(data, "a.safetensors")
    assert safetensors.torch.load_file("a.safetensors")["a"].device == CPU
    assert safetensors.torch.load_file("a.safetensors", device="cuda:1")["b"].device == SECOND


def check_autocast():
    layer, x = nn.Linear(4, 4).cuda(), ones(2, 4)
    for dtype in (torch.float16, torch.bfloat16):
        with torch.autocast("cuda", dtype=dtype):
            out = layer(x)
            assert (out.dtype, out.softmax(-1).dtype, (x + x).dtype) == (dtype, x.dtype, x.dtype)
            assert (torch.ones(2, 2) @ torch.ones(2, 2)).dtype == torch.float32
            with torch.autocast("cuda", enabled=False):
                assert layer(x).dtype == torch.float32
            loss = F.mse_loss(checkpoint(layer, x, use_reentrant=False), x)
        loss.backward()
        assert (loss.dtype, layer.weight.grad.dtype) == (torch.float32, torch.float32)
    assert layer(x).dtype == torch.float32


def check_gradient_scaling():
    layer = nn.Linear(4, 4).cuda()
    optimizer, scaler = torch.optim.SGD(layer.parameters(), 0.1), torch.cuda.amp.GradScaler()
    for size, steps, scale in [(1e4, False, 32768), (1e-3, True, 32768)]:
        before = layer.weight.detach().clone()
        optimizer.zero_grad()
        with torch.autocast("cuda"):
            loss = layer(ones(2, 4)).mean() * size
        scaler.scale(loss).backward()
        scaler.step(optimizer)
        scaler.update()
        assert (not torch.equal(before, layer.weight), scaler.get_scale()) == (steps, scale)


def check_optimizers():
    def trained(kind, devices, **options):
        torch.manual_seed(0)
        weights = [torch.randn(3).to(device).requires_grad_() for device in devices]
        optimizer = kind(weights, lr=0.1, weight_decay=0.1, **options)
        for _ in range(3):
            optimizer.zero_grad()
            sum(one.square().sum().cpu() for one in weights).backward()
            nn.utils.clip_grad_norm_(weights, 1.0)
            optimizer.step()
        assert [one.device for one in weights] == devices
        return [one.cpu() for one in weights]

    for kind in (torch.optim.Adam, torch.optim.AdamW):
        for options in ({}, {"foreach": True}, {"fused": True}, {"fused": True, "amsgrad": True}):
            plain = trained(kind, [CPU, CPU], amsgrad="amsgrad" in options)
            assert_close(trained(kind, [FIRST, SECOND], **options), plain)


def check_random_numbers():
    torch.manual_seed(0)
    host, state = torch.get_rng_state(), torch.cuda.get_rng_state()
    first, second = torch.rand(4, device="cuda"), torch.rand(4, device="cuda")
    assert torch.equal(host, torch.get_rng_state()) and not torch.equal(first, second)
    torch.cuda.set_rng_state(state)
    assert torch.equal(first, torch.rand(4, device="cuda"))
    own = torch.Generator("cuda").manual_seed(1)
    assert isinstance(own, torch.Generator) and isinstance(torch.Generator(), torch.Generator)
    drawn = [torch.randn(2, device="cuda", generator=own.manual_seed(1)) for _ in range(2)]
    assert own.device.type == "cuda" and torch.equal(*drawn)
    with raises("Expected a 'cuda' device type for generator but found 'cpu'"):
        torch.randn(2, device="cuda", generator=torch.Generator())
    with raises("RNG state must be a torch.ByteTensor"):
        torch.set_rng_state(host.cuda())
    x = ones(64, requires_grad=True)
    out = checkpoint(F.dropout, x, use_reentrant=True)
    out.sum().backward()
    assert torch.equal(out, x.grad)


def check_pinning_and_streams():
    loader = torch.utils.data.DataLoader(torch.ones(4, 2), batch_size=2, pin_memory=True)
    assert all(batch.is_pinned() for batch in loader) and not torch.ones(1).is_pinned()
    assert torch.empty(1, pin_memory=True).is_pinned()
    with raises("only dense CPU tensors can be pinned"):
        ones(1).pin_memory()
    side = torch.cuda.Stream()
    with torch.cuda.stream(side):
        assert torch.cuda.current_stream() == side
        event = side.record_event()
    torch.cuda.current_stream().wait_event(event)
    assert torch.cuda.current_stream() == torch.cuda.default_stream() and event.query()


def check_data_parallel():
    model = nn.Sequential(nn.Linear(2, 3), nn.Tanh(), nn.Linear(3, 1))
    model[2].requires_grad_(False)
    model.unused = nn.Parameter(torch.ones(1))
    twin, x = copy.deepcopy(model), torch.randn(4, 2)
    out = nn.DataParallel(model.cuda())(x)
    out.sum().backward()
    twin(x).sum().backward()
    assert out.device == FIRST
    assert_close(model[0].weight.grad.cpu(), twin[0].weight.grad)


def check_recurrent_layers():
    packed = nn.utils.rnn.pack_padded_sequence(ones(3, 2, 4), torch.tensor([3, 2]))
    out, _ = nn.LSTM(4, 4).cuda()(packed)
    padded, lengths = nn.utils.rnn.pad_packed_sequence(out)
    padded.sum().backward()
    assert (padded.device, lengths.device) == (FIRST, CPU)


def check_memory():
    torch.cuda.reset_peak_memory_stats(1)
    start, other = torch.cuda.memory_allocated(1), torch.cuda.memory_allocated(0)
    x = ones(1000, device=1)
    view = x[:10]
    assert (torch.cuda.memory_allocated(1) - start, torch.cuda.memory_allocated(0)) == (4096, other)
    assert torch.cuda.mem_get_info(1) == (2**30 - start - 4096, 2**30)
    del x, view
    assert torch.cuda.memory_allocated(1) == start == torch.cuda.max_memory_allocated(1) - 4096
    with raises("CUDA out of memory. Tried to allocate 400.00 GiB"):
        ones(100, 2**30)


def check_a_fork_cannot_use_the_gpu():
    ones(1)
    if not (pid := os.fork()):
        with contextlib.suppress(AssertionError), raises("Cannot re-initialize CUDA in forked"):
            ones(1)
            os._exit(1)
        os._exit(0)
    assert os.waitpid(pid, 0)[1] == 0


def check_compile_and_script():
    layer = nn.Linear(2, 2).cuda()
    compiled = torch.compile(layer)
    assert "_orig_mod.weight" in compiled.state_dict()
    assert_close(compiled(ones(2)), layer(ones(2)))
    if hasattr(torch.jit, "script"):
        assert torch.jit.script(_scripted)(ones(2)).device == FIRST


def _scripted(x):
    return x + torch.ones(2, device=x.device)


run_all(globals())
