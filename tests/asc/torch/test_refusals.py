"""What a card refuses is refused here."""

import io

import numpy as np
import pytest

from npucore.errors import UsageError

pytestmark = pytest.mark.slow


def test_an_operator_takes_its_tensors_from_one_device(torch):
    card, host = torch.ones(2, 2, device="npu"), torch.ones(2, 2)
    for mix in (
        lambda: card + host,
        lambda: host.add_(card),
        lambda: card @ torch.from_numpy(np.ones((2, 2), np.float32)),
        lambda: torch.cat([card, host * 2]),
        lambda: torch.allclose(card, card.cpu()),
        lambda: torch.testing.assert_close(card, host),
        lambda: torch.neg(card, out=host),
        lambda: torch.nn.Linear(2, 2).npu()(host),
        lambda: host + card.sum(),
        lambda: card - card.npu(1),
    ):
        with pytest.raises(RuntimeError, match=r"npu:0 and (cpu|npu:1), which a card refuses"):
            mix()


def test_what_a_card_takes_from_the_host(torch):
    card, host, index = torch.ones(2, 2, device="npu"), torch.ones(2, 2), torch.tensor([1])
    card[0] = host[0] * 2
    card[index] = 3.0
    assert (card * torch.tensor(2.0))[index].view_as(host[0]).tolist() == [6, 6]
    assert host.copy_(card).sum() == 10
    assert torch.tensor([card.sum(), card.max()]).numpy().tolist() == [10, 3]
    assert card.type(torch.FloatTensor).numpy().sum() == 10
    torch.testing.assert_close(card, host, check_device=False)


def test_tensors_that_torch_places_unseen_are_not_refused(torch):
    x = torch.ones(3, 1, 2, device="npu", requires_grad=True)
    layer = torch.nn.LSTM(2, 2).npu()
    seen = []
    x.register_hook(seen.append)
    layer(x)[0].sum().backward()
    torch.nn.utils.clip_grad_norm_(layer.parameters(), 1.0)
    file = io.BytesIO()
    torch.save(x.detach(), file)
    file.seek(0)
    for other in (seen[0], torch.load(file, weights_only=True), torch.func.vmap(torch.neg)(x)):
        assert (x + other).is_npu


def test_numpy_needs_a_copy_on_the_host(torch):
    card = torch.ones(2, device="npu")
    for convert in (card.numpy, lambda: np.asarray(card)):
        with pytest.raises(TypeError, match=r"call \.cpu\(\) first") as raised:
            convert()
        assert isinstance(raised.value, UsageError)
    card.numpy(force=True)[:] = 0
    assert card.cpu().numpy().tolist() == [1, 1]


@pytest.mark.parametrize("how", ["default", "stream", "copy"])
def test_it_says_that_waits_are_not_checked(torch, capsys, how):
    card = torch.ones(2).to("npu", non_blocking=True)
    with torch.npu.stream(torch.npu.Stream() if how == "stream" else torch.npu.default_stream()):
        card.to("cpu", non_blocking=how == "copy")
    assert ("is not checked" in capsys.readouterr().err) == (how != "default")
