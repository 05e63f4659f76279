# A backward that is right: L2 normalization
# x=(4, 5)
import numpy as np


def normalize(x):
    length = np.linalg.norm(x, axis=1, keepdims=True)
    return x / length, (x / length, length)


def normalize_backward(dy, cache):
    y, length = cache
    return (dy - y * (dy * y).sum(axis=1, keepdims=True)) / length
