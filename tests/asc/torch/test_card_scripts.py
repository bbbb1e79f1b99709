import subprocess
import sys
import textwrap
import threading
from concurrent.futures import ThreadPoolExecutor
from importlib import import_module

import numpy as np
import pytest

from npucore.asc.alias import install_alias
from npucore.support.errors import NotModelledError, UsageError

slow = pytest.mark.slow


def run(tmp_path, text):
    script = tmp_path / "script.py"
    script.write_text(textwrap.dedent(text), encoding="utf-8")
    command = [sys.executable, "-m", "npucore", "run", str(script)]
    done = subprocess.run(command, capture_output=True, text=True, check=False)
    assert done.returncode == 0, done.stderr
    return done


def test_torch_is_not_loaded_unasked(tmp_path):
    done = run(
        tmp_path,
        """
        import importlib.util, sys
        import asc.runtime.config as config
        config.set_platform(config.Backend.NPU)
        importlib.util.find_spec("torch")
        print("torch" in sys.modules)
        """,
    )
    assert done.stdout == "False\n"


@slow
@pytest.mark.parametrize("imports", ["torch, torch_npu", "torch_npu, torch", "torch"])
def test_a_script_for_a_card(tmp_path, imports):
    pytest.importorskip("torch")
    done = run(
        tmp_path,
        f"""
        import {imports}
        import asc
        import asc.runtime.config as config

        @asc.jit
        def first_to_seven(x: asc.GlobalAddress):
            tensor = asc.GlobalTensor()
            tensor.set_global_buffer(x, 8)
            tensor.set_value(0, 7.0)

        config.set_platform(config.Backend.NPU)
        host = torch.zeros(8)
        x = host.npu()
        first_to_seven[1, torch.npu.current_stream().npu_stream](x)
        torch.npu.synchronize()
        print(x.device, x.cpu()[0].item(), host[0].item())
        """,
    )
    assert done.stdout == "npu:0 7.0 0.0\n"
    assert done.stderr.count("no card is in use") == 1


@slow
def test_every_move_copies_and_staying_does_not(torch):
    there = [
        lambda t: t.npu(),
        lambda t: t.npu(1),
        lambda t: t.to("npu:0"),
        lambda t: t.to(0),
        lambda t: t.to(device=torch.device("npu"), dtype=torch.float32),
        lambda t: t.to(torch.ones(1, device="npu")),
        lambda t: t.type_as(torch.ones(1, device="npu")),
        lambda t: torch.as_tensor(t, device="npu"),
        lambda t: torch.as_tensor(t.numpy(), device="npu"),
    ]
    back = [
        lambda t: t.cpu(),
        lambda t: t.to("cpu"),
        lambda t: t.to(torch.ones(1)),
        lambda t: t.detach().view(2, 2)[0].cpu(),
        lambda t: torch.as_tensor(t, device="cpu"),
    ]
    for move in there:
        for move_back in back:
            host = torch.zeros(4)
            card = move(host)
            again = move_back(card)
            card += 1
            assert (host.is_npu, card.is_npu, again.is_npu) == (False, True, False)
            assert (host.sum(), card.sum(), again.sum()) == (0, 4, 0)
    assert host.cpu() is host
    assert card.npu() is card
    assert card.to(torch.float32) is card
    assert card.npu(1).data_ptr() != card.data_ptr()


@slow
def test_results_stay_on_their_device(torch):
    x = torch.arange(4.0, device="npu:2")
    results = [x + 1, x.half(), x[1:], torch.cat([x, x]), x.sort().values, x.new_zeros(2)]
    results += [torch.empty_like(x), torch.zeros(2, device=x.device), x.to(torch.int32)]
    assert {str(each.device) for each in results} == {"npu:2"}
    assert (x.device.type, x.get_device(), x.is_cpu) == ("npu", 2, False)
    assert not torch.zeros_like(x, device="cpu").is_npu
    assert not torch.zeros(4).copy_(x).is_npu
    torch.testing.assert_close(x * 2, x + x)
    with pytest.raises(UsageError, match="device id"):
        x.to("npu:99")


@slow
def test_default_device_generators_and_threads(torch):
    torch.set_default_device("npu")
    try:
        assert torch.ones(2).is_npu
        assert not torch.ones(2, device="cpu").is_npu
        assert torch.get_default_device() == torch.device("npu:0")
    finally:
        torch.set_default_device(None)
    with torch.device("npu:1"):
        assert torch.tensor([1]).get_device() == 1
    assert not torch.ones(2).is_npu
    generator = torch.Generator(device="npu").manual_seed(3)
    assert isinstance(generator, torch.Generator)
    drawn = torch.rand(4, device="npu", generator=generator)
    assert torch.equal(drawn.cpu(), torch.rand(4, generator=torch.Generator().manual_seed(3)))
    with ThreadPoolExecutor(1) as pool:
        assert pool.submit(lambda: torch.ones(2, device="npu").is_npu).result()


@slow
def test_modules_train_and_save(torch, tmp_path):
    model = torch.nn.Linear(2, 1, bias=False).npu()
    assert model.weight.is_npu
    before = model.weight.detach().cpu()
    optimizer = torch.optim.Adam(model.parameters(), lr=0.5)
    model(torch.ones(1, 2).pin_memory().npu()).sum().backward()
    optimizer.step()
    np.testing.assert_allclose(model.weight.detach().cpu(), before - 0.5, atol=1e-6)
    torch.save(model.state_dict(), tmp_path / "weights")
    assert torch.load(tmp_path / "weights", map_location="npu", weights_only=True)["weight"].is_npu
    assert not model.cpu().weight.is_npu


@slow
def test_torch_npu_calls(torch):
    npu = import_module("torch_npu").npu
    assert npu is torch.npu is import_module("torch_npu.npu")
    assert npu.is_available()
    assert npu.get_device_name(0) == "Ascend910B1"
    assert npu.get_device_properties("npu:0").vector_core_num == 48
    with npu.device(3):
        assert torch.ones(1).npu().get_device() == npu.current_device() == 3
    side = npu.Stream()
    with npu.stream(side):
        assert npu.current_stream() == side
    assert npu.current_stream() == npu.default_stream() != side
    start, end = npu.Event(enable_timing=True), npu.Event(enable_timing=True)
    start.record()
    with pytest.raises(UsageError, match="recorded"):
        start.elapsed_time(end)
    with pytest.raises(NotModelledError, match="npu_rms_norm"):
        import_module("torch_npu").npu_rms_norm(None)


@slow
def test_nested_installations_are_undone():
    torch = pytest.importorskip("torch")
    before = (torch.Generator, threading.Thread.start, list(sys.meta_path))
    outer, inner = install_alias(), install_alias()
    import_module("torch_npu")
    inner()
    assert torch.ones(1, device="npu").is_npu
    outer()
    assert (torch.Generator, threading.Thread.start, sys.meta_path) == before
    assert not hasattr(torch, "npu")
    assert not hasattr(torch.Tensor, "npu")
    assert "torch_npu" not in sys.modules
    assert not torch.overrides._get_current_function_mode_stack()


@slow
def test_a_copy_of_holes_that_lives_to_the_end_is_still_named(tmp_path):
    pytest.importorskip("torch")
    done = run(
        tmp_path,
        """
        import torch, torch_npu

        out = torch.empty(8, device="npu")
        out[:6] = 1
        host = out.cpu()
        """,
    )
    assert "warning[uninitialized]: a copy reads elements 6 to 7" in done.stderr
    assert done.stderr.splitlines()[-1] == "npucore: 1 warning"


@slow
def test_a_tensor_that_is_sent_to_a_child_stays_on_the_card(tmp_path):
    pytest.importorskip("torch")
    done = run(
        tmp_path,
        """
        import torch, torch_npu

        def fill(rank, out, host):
            print(out.device, host.device)
            out.copy_(torch.ones(4, device="npu") * 2)

        if __name__ == "__main__":
            out = torch.empty(4, device="npu")
            torch.multiprocessing.spawn(fill, (out, torch.zeros(1)))
            print(out.device, out.sum().item())
        """,
    )
    assert done.stdout == "npu:0 cpu\nnpu:0 8.0\n"
    assert "uninitialized" not in done.stderr
