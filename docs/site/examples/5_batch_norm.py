# Derive the backward: BatchNorm
# x=(8, 3), gamma=(3,), beta=(3,)
import numpy as np


def batch_norm(x, gamma, beta, eps=1e-5):
    mu = x.mean(axis=0)
    var = ((x - mu) ** 2).mean(axis=0)
    sigma = np.sqrt(var + eps)
    x_hat = (x - mu) / sigma
    return gamma * x_hat + beta
