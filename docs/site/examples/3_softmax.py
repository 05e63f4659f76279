# Find the mistake: softmax, as a class
# x=(4, 5)
import numpy as np


class Softmax:
    def forward(self, x):
        e = np.exp(x - x.max(axis=1, keepdims=True))
        self.y = e / e.sum(axis=1, keepdims=True)
        return self.y

    def backward(self, dy):
        shared = (dy * self.y).sum(axis=0, keepdims=True)
        return self.y * (dy - shared)
