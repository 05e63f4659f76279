"""The workloads. Each gives a function that does one forward and backward pass in float32."""

import math
from collections.abc import Callable

import numba
import numpy as np
import torch

import tinynorm as tn
from tinynorm import toy
from tinynorm.threads import shared

ROWS = [(96, 160), (512, 64), (640, 320), (3000, 1000), (16384, 1024)]
IMAGES = [(48, 24, 8, 8), (32, 64, 7, 7), (40, 96, 20, 20), (64, 64, 32, 32)]
USUAL = 3_000_000  # numbers: the lessons and the toy models stay below this
# name → its shapes, and how to build it from a library's nn and the number of channels
NORMS = {
    "LayerNorm": (ROWS, lambda nn, c, **_: nn.LayerNorm(c)),
    "RMSNorm": (ROWS, lambda nn, c, **_: nn.RMSNorm(c)),
    "normalize": (ROWS, lambda nn, c, **_: nn.functional.normalize),
    "WeightNorm": (ROWS, None),
    "BatchNorm1d": (ROWS, lambda nn, c, **_: nn.BatchNorm1d(c)),
    "BatchNorm2d": (IMAGES, lambda nn, c, **axis: nn.BatchNorm2d(c, **axis)),
    "GroupNorm": (IMAGES, lambda nn, c, **axis: nn.GroupNorm(8, c, **axis)),
    "InstanceNorm2d": (IMAGES, lambda nn, c, **axis: nn.InstanceNorm2d(c, affine=True, **axis)),
}
STEPS = ["MLP", "convnet", "transformer"]


def noise(shape, seed=0):
    return np.random.default_rng(seed).standard_normal(shape, np.float32)


def norm_cases():
    for name, (shapes, _) in NORMS.items():
        for last in (False, True) if shapes is IMAGES else (False,):
            yield from ((name, shape, last) for shape in shapes)


def norm(
    library, name: str, shape: tuple, last: bool, device: str = "cpu", compiled: bool = False
) -> Callable:
    """`last` puts the channels last in memory: by an axis for us, and by strides for PyTorch."""
    means = noise((shape[1], *[1] * (len(shape) - 2)), 2)  # as in a layer's outputs
    arrays = [noise(shape) + means, noise(shape, 1)]
    arrays = [np.moveaxis(array, 1, -1).copy() if last else array for array in arrays]
    x, dy = (library.tensor(array, device=device) for array in arrays)
    if last and library is torch:
        x, dy = x.permute(0, 3, 1, 2), dy.permute(0, 3, 1, 2)
    x.requires_grad = True
    if name == "WeightNorm":  # which normalizes its own weight, so x is idle
        normed = tn.nn.WeightNorm if library is tn else torch.nn.utils.parametrizations.weight_norm
        linear = normed(library.nn.Linear(shape[1], shape[0], bias=False)).to(device)
        layer, parameters = lambda _: linear.weight, list(linear.parameters())
    else:
        layer = NORMS[name][1](
            library.nn, shape[1], **{"channel_axis": -1} if last and library is tn else {}
        )
        parameters = list(layer.to(device).parameters()) if hasattr(layer, "to") else []
    if compiled:
        torch.compiler.reset()  # or after eight shapes it would give up, and run eagerly
        layer = torch.compile(layer, dynamic=False, fullgraph=True)

    def run():
        for tensor in (x, *parameters):
            tensor.grad = None
        layer(x).backward(dy)

    run.forward = lambda: layer(x)
    return run


@numba.njit(nogil=True)
def add(a, b, total, start, stop):
    for i in range(np.uintp(start), np.uintp(stop)):
        total[i] = a[i] + b[i]


def floor(shape: tuple) -> Callable:
    """A norm's traffic and nothing else, on our threads: read x, write y; read both, write dx."""
    x, dy, y, dx = (noise(shape, seed).ravel() for seed in range(4))

    def run():
        shared(add, x.size, x.size, (x, x, y))
        shared(add, x.size, x.size, (x, dy, dx))

    return run


def chain(library) -> Callable:
    """What an op costs when the arithmetic is free: 300 of them, on 4 numbers."""
    x = library.tensor([0.1, 0.2, 0.3, 0.4], requires_grad=True)
    w = library.tensor([0.9, 0.8, 0.7, 1.1], requires_grad=True)

    def run():
        x.grad = w.grad = None
        y = x
        for _ in range(100):
            y = (y * w + x).tanh()
        y.sum().backward()

    return run


class TorchBlock(torch.nn.Module):
    """The toy transformer's block, with PyTorch's fused attention."""

    def __init__(self, width):
        super().__init__()
        nn = torch.nn
        self.norm1, self.norm2 = nn.LayerNorm(width), nn.LayerNorm(width)
        self.attention = nn.ModuleDict(
            {n: nn.Linear(width, width) for n in ("query", "key", "value", "out")}
        )
        self.mlp = nn.Sequential(
            nn.Linear(width, 4 * width), nn.ReLU(), nn.Linear(4 * width, width)
        )

    def forward(self, x):
        h, heads = self.norm1(x), (*x.shape[:2], 4, -1)
        q, k, v = (
            self.attention[n](h).view(heads).transpose(1, 2) for n in ("query", "key", "value")
        )
        mixed = torch.nn.functional.scaled_dot_product_attention(q, k, v, is_causal=True)
        x = x + self.attention["out"](mixed.transpose(1, 2).reshape(x.shape))
        return x + self.mlp(self.norm2(x))


class TorchTransformer(torch.nn.Module):
    def __init__(self, alphabet_size, width=64):
        super().__init__()
        nn = torch.nn
        self.characters, self.positions = (
            nn.Embedding(alphabet_size, width),
            nn.Embedding(32, width),
        )
        self.blocks = nn.Sequential(TorchBlock(width), TorchBlock(width))
        self.norm, self.head = nn.LayerNorm(width), nn.Linear(width, alphabet_size)

    def forward(self, x):
        return self.head(self.norm(self.blocks(self.characters(x) + self.positions.weight)))


def in_torch(layer):
    """A layer of the toy MLP or convnet, as PyTorch's."""
    arguments = {
        "Linear": ("in_features", "out_features"),
        "Conv2d": ("in_channels", "out_channels", "kernel_size", "stride", "padding"),
        "MaxPool2d": ("kernel_size",),
    }.get(name := type(layer).__name__, ("num_features",) if "Norm" in name else ())
    return getattr(torch.nn, name)(*(getattr(layer, argument) for argument in arguments))


def steps(name: str, device: str = "cpu") -> tuple[Callable, Callable]:
    """One training step in each library, from the same weights, as in a loop of one's own."""
    rng, optimizer = np.random.default_rng(0), "SGD" if name == "MLP" else "Adam"
    tn.manual_seed(0)
    if name == "transformer":
        ours, theirs = toy.Transformer(alphabet_size=90), TorchTransformer(90)
        x, y = rng.integers(0, 90, (2, 16, 32))
    else:
        ours = toy.MLP(depth=2) if name == "MLP" else toy.ConvNet()
        theirs = torch.nn.Sequential(*map(in_torch, ours))
        x = noise((64, 64) if name == "MLP" else (64, 1, 8, 8))
        y = rng.integers(0, 10, len(x))
    theirs.load_state_dict({k: torch.tensor(v.numpy()) for k, v in ours.state_dict().items()})

    def stepper(library, model):
        model = model.to(device)
        # A rate this low keeps the numbers ordinary, however many steps are timed.
        update = getattr(library.optim, optimizer)(model.parameters(), lr=1e-6)
        inputs, targets = library.tensor(x, device=device), library.tensor(y, device=device)

        def step():
            update.zero_grad()
            logits, labels = model(inputs), targets
            if name == "transformer" and library is torch:  # its fastest layout
                logits, labels = logits.flatten(0, 1), labels.flatten()
            loss = library.nn.functional.cross_entropy(logits, labels)
            loss.backward()
            update.step()
            return loss.item()

        return step

    pair = stepper(tn, ours), stepper(torch, theirs)
    assert math.isclose(pair[0](), pair[1](), rel_tol=1e-3), "the two models are not the same"
    return pair
