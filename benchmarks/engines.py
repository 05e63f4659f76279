"""The MLP's training step beside three other engines that are written on NumPy for learners.

Run: pip install autograd dezero mygrad, and then python benchmarks/engines.py
"""

import math
from unittest import mock

import autograd
import autograd.numpy as anp
import mygrad
import numpy as np
import workloads
from mygrad import nnet
from timing import machine, race

import tinynorm as tn
from tinynorm import toy

with mock.patch.object(np, "int", int, create=True):  # which DeZero needs, and NumPy has dropped
    import dezero
    import dezero.functions as D

RATE, EPS = 1e-6, 1e-5
# As in workloads.steps. Each engine gets W, b, gamma and beta for two layers, and then W and b.
tn.manual_seed(0)
WEIGHTS = [p.numpy().T.copy() for p in toy.MLP(depth=2).parameters()]
X, Y = workloads.noise((64, 64)), np.random.default_rng(0).integers(0, 10, 64)


def in_mygrad():
    weights = [mygrad.tensor(w) for w in WEIGHTS]

    def step():
        h = X
        for w, b, gamma, beta in (weights[:4], weights[4:8]):
            h = nnet.relu(nnet.batchnorm(h @ w + b, gamma=gamma, beta=beta, eps=EPS))
        loss = nnet.softmax_crossentropy(h @ weights[8] + weights[9], Y)
        loss.backward()
        for w in weights:
            w.data -= RATE * w.grad
        return loss.item()

    return step


def in_dezero():
    weights = [dezero.Parameter(w.copy()) for w in WEIGHTS]
    running = np.zeros((2, 2, 128), np.float32)

    def step():
        h = X
        for (w, b, gamma, beta), statistics in zip((weights[:4], weights[4:8]), running):
            h = D.relu(D.batch_nrom(D.linear(h, w, b), gamma, beta, *statistics, eps=EPS))
        loss = D.softmax_cross_entropy(D.linear(h, *weights[8:]), Y)
        loss.backward()
        for w in weights:
            w.data -= RATE * w.grad.data
            w.cleargrad()
        return loss.data.item()

    return step


def in_autograd():
    weights = [w.copy() for w in WEIGHTS]

    @autograd.value_and_grad
    def loss_of(weights):
        h = X
        for w, b, gamma, beta in (weights[:4], weights[4:8]):
            h = h @ w + b
            h = anp.maximum((h - h.mean(0)) / anp.sqrt(h.var(0) + EPS) * gamma + beta, 0)
        logits = h @ weights[8] + weights[9]
        return anp.mean(anp.log(anp.exp(logits).sum(1)) - logits[np.arange(len(Y)), Y])

    def step():
        loss, grads = loss_of(weights)
        for w, grad in zip(weights, grads):
            w -= RATE * grad
        return loss.item()

    return step


if __name__ == "__main__":
    print(f"{machine()}\n{'':16}{'tinynorm':>12} {'theirs':>12}   ratio (least to most)")
    for name, make in {"MyGrad": in_mygrad, "DeZero": in_dezero, "autograd": in_autograd}.items():
        ours, theirs = workloads.steps("MLP")[0], make()
        assert math.isclose(ours(), theirs(), rel_tol=1e-3), "the two models are not the same"
        print(f"{name:16}{race(ours, theirs, rounds=11)}", flush=True)
