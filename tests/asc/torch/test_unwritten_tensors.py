"""`torch.empty` is unwritten memory, and torch's operators carry or fill its holes."""

import copy
import ctypes
import itertools
import time

import numpy as np
import pytest
from hole_kit import accumulate, fill, filler, peek, severities
from kernel_kit import findings_of, lines, marked

from npucore.device import Device, KernelError

pytestmark = [pytest.mark.slow, pytest.mark.filterwarnings("ignore::npucore.device.FindingWarning")]


def padded(torch):
    """64 elements, of which a kernel has written 56."""
    out = torch.empty(64, device="npu")
    fill[1](out, 0, 56, 64)  # here
    return out


def unwritten(tensor):
    """For each element, whether using it is an error."""
    flags = []
    for index in itertools.product(*map(range, tensor.shape)):
        try:
            tensor[index].item()
            flags.append(False)
        except KernelError:
            flags.append(True)
    return flags


def test_every_form_of_empty_is_poison_that_no_kernel_may_use(torch):
    model = torch.ones(8, device="npu")

    def by_default():
        with torch.device("npu"):
            return torch.empty(8)

    for make in (
        lambda: torch.empty(8, device="npu"),
        lambda: torch.empty_like(model),
        lambda: torch.empty_like(model.cpu(), device="npu:0"),
        lambda: model.new_empty(8),
        lambda: model.new_empty_strided((8,), (1,)),
        lambda: torch.empty_strided((2, 4), (4, 1), device="npu"),
        lambda: torch.empty(4, 8, device="npu")[2],
        lambda: torch.empty(0, device="npu").resize_(8),
        lambda: torch.empty(8),
        lambda: torch.empty(8).npu(),
        by_default,
    ):
        with Device(check="off"):
            assert make().isnan().all()
        (finding,) = findings_of(lambda make=make: accumulate[1](make()))
        assert finding.severity == "error"
        assert marked(accumulate) <= lines(finding)
        assert not findings_of(lambda make=make: accumulate[1](make().zero_()))


# Each takes torch, a 4 x 6 tensor whose first two rows are written, and a written one.
EXACT = [
    "x.zero_()",
    "x[2].fill_(-1); x",
    "x[:, 1::2] = 5; x",
    "x.t()[3:].copy_(y.t()[3:]); x",
    "x[3, 4] = y[0, 0]; x",
    "x[[3, 0], [1, 2]] = 7.0; x",
    "x[torch.tensor([3])] = y[:1]; x",
    "x[y > 20] = 0; x",
    "x[:1] = x[3:]; x",
    "y[torch.tensor([0, 1])] = x[1:3]; y",
    "x.masked_fill_(y % 2 == 0, 1.0)",
    "x.masked_scatter_(y > 15, y)",
    "x.index_fill_(1, torch.tensor([2]).to(x.device), 0)",
    "x.index_copy_(0, torch.tensor([2]).to(x.device), y[:1])",
    "x.scatter_(1, y.long()[:, :2] % 6, y)",
    "x.index_add_(0, torch.tensor([1]).to(x.device), y[:1])",
    "x.fill_diagonal_(2.0)",
    "x.diag()",
    "x.scatter_reduce_(0, y.long()[:1] % 4, y, 'sum', include_self=False)",
    "x.index_reduce(0, torch.tensor([2]).to(x.device), y[:1], 'prod', include_self=False)",
    "x[3:].addmm_(y[:1, :4], y, beta=0); x",
    "torch.baddbmm(x[None], y[None, :, :4], y[None], beta=0.0)",
    "x.triu_(1)",
    "torch.add(y[0], 1, out=x[3]); x",
    "torch.cat([y[0, :2], y[1, :4]], out=x[2]); x",
    "torch.mm(y[:1, :4], y, out=x[2:3]); x",
    "torch.arange(6.0, out=x[3]); x",
    "x[2].uniform_(3, 3); x",
    "torch.nn.init.ones_(x[3]); x",
    "torch._foreach_zero_([x[2], x[3, :2]]); x",
    "x.view(torch.uint8)[3, :6] = 0; x[3, ::2]",
    "x.mul_(2).add_(y)",
    "x.cpu()",
    "x.t().contiguous().to('cpu', torch.float64)",
    "x.t().reshape(-1)",
    "copy.deepcopy(x)",
    "torch.stack([x[1], y[0], x[2]])",
    "x[[3, 0]]",
    "x.flip(0).roll(1, 0)",
    "torch.nn.functional.pad(x, (1, 1))",
    "torch.where(y > 14, y, x)",
    "(x + y[0]).abs()",
    "x.sum(1)",
    "x.t().amax(0, keepdim=True)",
    "x.int() * (y < 15)",
    "((x > 500) & (y < 15)).int()",
    "((x > 500) | (y > 15)).int()",
]


@pytest.mark.filterwarnings("ignore:index_reduce.. is in beta")
@pytest.mark.parametrize("inference", [False, True])
@pytest.mark.parametrize("program", EXACT)
def test_the_holes_are_the_elements_that_change_with_the_garbage(torch, program, inference):
    def run(x):
        y = torch.arange(24.0).reshape(4, 6).to(x.device)
        x[:2] = y[:2] + 1
        *steps, result = program.split("; ")
        names = {"torch": torch, "copy": copy, "x": x, "y": y}
        exec("\n".join(steps), names)
        return eval(result, names)

    first, second = (run(torch.full((4, 6), garbage)) for garbage in (-77.3, 1234.5))
    with torch.inference_mode(inference):
        result = run(torch.empty(4, 6, device="npu"))
        holes = unwritten(result)
        assert holes == (first != second).flatten().tolist()
        known = ~torch.tensor(holes).reshape(first.shape)
        assert torch.equal(result.cpu()[known], first[known])


@pytest.mark.parametrize(
    ("read", "severity"),
    [
        (lambda out: out[60].item(), "error"),
        (lambda out: int((out.cpu() == 3).sum()), "error"),
        (lambda out: f"{out.mean()}", "error"),
        (lambda out: out.to("cpu").allclose(out.cpu()), "error"),
        (lambda out: out.tolist(), "warning"),
        (lambda out: f"{out}", "warning"),
        (lambda out: out.cpu().numpy(), "warning"),
        (lambda out: out.numpy(force=True), "warning"),
        (lambda out: out.sort(), "warning"),
        (lambda out: out.cpu(), "warning"),
        (lambda out: out + 1, "warning"),
    ],
)
def test_the_host_reads_holes(torch, read, severity):
    (finding,) = findings_of(lambda: read(padded(torch)))
    assert (finding.kind, finding.severity, finding.kernel) == ("uninitialized", severity, "fill")
    assert " of out, which nothing has written" in finding.message
    assert "elements 56 to 63" in finding.message or "element 60" in finding.message
    assert lines(finding) == {read.__code__.co_firstlineno} | marked(padded)


@pytest.mark.parametrize(
    "read",
    [
        lambda out: out[:56].cpu().numpy(),
        lambda out: out.cpu()[:56].numpy(),
        lambda out: (out.cpu().double() * 2)[:56].sum().item(),
        lambda out: out.view(8, 8).softmax(1)[:7].tolist(),
        lambda out: out.mul_(2)[55].item(),
        lambda out: peek[1](out.clone(), 55),
        lambda out: (out.shape, out.data_ptr(), out.new_zeros(2), out.detach()),
    ],
)
def test_padding_that_is_dropped_earns_nothing(torch, read):
    assert not findings_of(lambda: read(padded(torch)))


def test_torchs_own_helpers_read_holes_too(torch, tmp_path):
    with pytest.raises(KernelError, match="elements 56 to 63 of out"):
        torch.testing.assert_close(padded(torch).cpu(), torch.full((64,), 3.0))
    for count, expected in (56, []), (57, ["warning"]):
        state = {"out": padded(torch)[:count]}
        found = findings_of(lambda state=state: torch.save(state, tmp_path / "state"))
        assert severities(found) == expected


def test_a_kernel_meets_the_holes_that_torch_has_moved(torch):
    assert not findings_of(lambda: peek[1](padded(torch).flip(0), 8))
    (finding,) = findings_of(lambda: peek[1](padded(torch).flip(0), 7))
    assert finding.severity == "error"
    assert marked(padded) | marked(peek) < lines(finding)


def test_launches_fill_an_output_in_parts(torch):
    def launch():
        out = torch.empty(4, 16, device="npu")
        for row in out:
            filler(out="output")[1](row, 0, 16)
        assert out.sum().item() == 192

    assert not findings_of(launch)


@pytest.mark.parametrize(
    ("make", "expected"),
    [
        (lambda torch: torch.empty(64, device="npu"), ["warning"]),
        (lambda torch: torch.empty(64).npu(), ["warning"]),
        (lambda torch: torch.empty(64, dtype=torch.half, device="npu").float(), ["warning"]),
        (lambda torch: torch.zeros(64, device="npu"), []),
    ],
)
def test_a_declared_output_has_holes_only_where_nobody_wrote(torch, make, expected):
    out = make(torch)
    assert severities(findings_of(lambda: filler(out="output")[1](out, 0, 56))) == expected


def test_padding_spoils_what_torch_had_written(torch):
    out = torch.zeros(16, device="npu")
    fill[1](out[8:], 0, 8, 5)
    assert unwritten(out) == [False] * 13 + [True] * 3
    out[14] = 1
    assert unwritten(out)[13:] == [True, False, True]


def test_writes_that_go_unseen_raise_no_false_alarm(torch):
    unchecked, shared = torch.empty(8, device="npu"), torch.empty(8)
    with Device(check="off"):
        fill[1](unchecked, 0, 8)
    raw = torch.empty(8, device="npu")
    ctypes.memset(raw.data_ptr(), 0, 32)
    shared.numpy().view(np.int32)[:] = -1
    moved, forked = torch.empty(8).npu(), torch.empty(8).share_memory_()
    ctypes.memset(moved.data_ptr(), 0, 32)
    ctypes.memset(forked.data_ptr(), 0xFF, 32)
    for tensor in (unchecked, raw, shared, moved, forked):
        assert not findings_of(lambda tensor=tensor: accumulate[1](tensor))


def test_an_operator_of_the_programs_own_writes_unseen_unless_it_launches(torch):
    @torch.library.custom_op("holes::fill", mutates_args=["out"])
    def own_fill(out: torch.Tensor, launches: bool) -> None:
        fill[1](out, 0, 8) if launches else out.view(torch.int32).fill_(-1)

    for launches in (False, True):
        own_fill(out := torch.empty(16, device="npu"), launches)
        assert unwritten(out) == [False] * 8 + [launches] * 8


def test_a_backward_pass_has_the_card_and_its_unwritten_memory(torch):
    def differentiate(make):
        class Double(torch.autograd.Function):
            @staticmethod
            def forward(context, x):
                context.save_for_backward(x)
                return 2 * x

            @staticmethod
            def backward(context, given):
                (x,) = context.saved_tensors
                accumulate[1](out := make(8, device=x.device))
                return out + torch.ones(8, device=given.device)

        Double.apply(x := torch.ones(8, device="npu", requires_grad=True)).sum().backward()
        assert x.grad.tolist() == [2] * 8

    assert not findings_of(lambda: differentiate(torch.zeros))
    assert severities(findings_of(lambda: differentiate(torch.empty))) == ["error"]


def test_a_spare_conversion_of_what_no_launch_has_seen_earns_nothing(torch):
    assert not findings_of(lambda: torch.empty(8, device="npu").half())


@pytest.mark.parametrize("device", ["cpu", "npu"])
def test_a_huge_tensor_can_grow(torch, device):
    space = torch.empty(17 << 20, device=device)
    fill[1](space, 0, 8)
    space.resize_(18 << 20)
    assert (space.device.type, space[7].item()) == (device, 3)
    if device == "npu":
        assert unwritten(space[7:9]) + unwritten(space[-1:]) == [False, True, True]


@pytest.mark.parametrize("device", ["cpu", "npu"])
def test_torch_can_compile_a_whole_function(torch, device):
    def double(x):
        return torch.empty_like(x).copy_(x) + torch.ones(4, device=x.device)

    compiled = torch.compile(double, backend="eager", fullgraph=True)
    assert compiled(torch.ones(4, device=device)).tolist() == [2] * 4


def test_a_host_tensor_that_no_kernel_has_seen_is_left_alone(torch):
    assert not findings_of(lambda: (repr(torch.empty(3)), (torch.empty(3) + 1).sum().item()))


def test_warn_mode_goes_on_and_a_comment_silences(torch):
    with Device(check="warn") as device:
        out = padded(torch)
        out[63].item()
        out[62].item()  # npucore: ignore[uninitialized]
    assert (severities(device.findings), severities(device.silenced)) == (["error"], ["error"])


def test_a_huge_workspace_costs_little(torch):
    start = time.process_time()
    space = torch.empty(1 << 29, device="npu")
    fill[1](space, 1 << 28, 8)
    assert space.is_npu
    assert unwritten(space[(1 << 28) + 7 :][:2]) == [False, True]
    assert time.process_time() - start < 1
    with Device(check="off"):
        assert space[-1].isnan()
