import numpy as np
import pytest

import tinynorm as tn
from tests.support.helpers import close
from tinynorm import nn, optim


def small():
    return nn.Sequential(nn.Linear(2, 3), nn.BatchNorm1d(3), nn.ReLU())


def test_names_are_pytorchs():
    names = "0.weight 0.bias 1.weight 1.bias 1.running_mean 1.running_var 1.num_batches_tracked"
    assert list(small().state_dict()) == names.split()
    assert list(small()[1:].state_dict()) == names.split()[2:]
    assert (len(list(small().parameters())), len(list(small().modules()))) == (4, 4)


def test_a_tied_parameter_is_trained_once():
    model = nn.Sequential(nn.Linear(2, 2, bias=False), nn.Linear(2, 2, bias=False))
    model[1].weight = model[0].weight
    assert len(list(model.parameters())) == 1
    assert len(model.state_dict()) == 2


def test_a_state_dict_is_a_snapshot(device):
    model = small().to(device)
    state = model.state_dict()
    copies = {name: value.numpy().copy() for name, value in state.items()}
    (model(tn.randn(4, 2, device=device)) ** 2).sum().backward()
    optim.SGD(model.parameters(), lr=1).step()
    model.load_state_dict(state)
    for name, value in model.state_dict().items():
        close(value, copies[name], 0)


def test_a_bad_state_dict_lists_all_faults_and_changes_nothing():
    model, state = small(), small().state_dict()
    before = model[0].weight.numpy()
    del state["1.running_var"]
    with pytest.raises(ValueError, match=r"(?s)0.bias.*\(4,\).*\(3,\).*1.running_var.*extra"):
        model.load_state_dict(state | {"0.bias": np.ones(4), "extra": 1})
    close(model[0].weight, before, 0)


def test_num_batches_tracked_may_be_absent():
    model, state = small(), small().state_dict()
    del state["1.num_batches_tracked"]
    model.load_state_dict(state)
    close(model[0].weight, state["0.weight"], 0)


def test_moving_keeps_the_optimizer_working():
    model = small()
    optimizer = optim.Adam(model.parameters())
    for device, dtype in [("cpu", np.float32), ("cuda", np.float64), ("cpu", np.float16)]:
        assert model.to(device).astype(dtype) is model
        before = model[1].bias.numpy()
        model(tn.randn(4, 2, dtype=dtype, device=device)).sum().backward()
        optimizer.step()
        assert (model[1].bias.numpy() < before).all()
        assert (model[1].bias.grad.dtype, model[1].running_var.device) == (dtype, device)
        assert model[1].num_batches_tracked.dtype == np.int64


def test_hooks():
    layer = nn.ReLU()
    hook = layer.register_forward_hook(lambda module, inputs, output: output + inputs[0])
    close(layer(tn.tensor([-1.0, 1.0])), [-1, 2])
    hook.remove()
    close(layer(tn.tensor([-1.0, 1.0])), [0, 1])


def test_modes_and_freezing():
    model = small().eval().requires_grad_(False)
    assert not any(module.training for module in model.modules())
    assert not model(tn.ones(1, 2)).requires_grad
    assert model.train()[1].training


def test_a_parameter_cannot_be_replaced_by_accident():
    layer = nn.Linear(2, 2)
    with pytest.raises(TypeError, match=r"weight\.data"):
        layer.weight = layer.weight * 2
    with pytest.raises(TypeError, match=r"nn\.ReLU\(\)"):
        nn.Sequential(nn.ReLU)


def test_eval_reaches_a_dropout_deep_in_a_plain_list():
    model = nn.Module()
    model.blocks = [nn.Sequential(nn.Dropout())]
    assert model.eval().blocks[0](tn.ones(50)).numpy().tolist() == [1] * 50
