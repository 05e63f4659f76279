# Derive the backward: a tanh in place of a norm
# x=(4, 6), alpha=(), gamma=(6,)
import numpy as np


def dynamic_tanh(x, alpha, gamma):
    t = np.tanh(alpha * x)
    return gamma * t
