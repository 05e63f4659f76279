# Find the mistake: a whole script
#
import numpy as np

rng = np.random.default_rng(0)
x = rng.normal(size=(64, 3))
y = np.sin(x.sum(axis=1, keepdims=True))
W1, W2 = rng.normal(size=(3, 16)), rng.normal(size=(16, 1)) / 4

for step in range(500):
    h = np.tanh(x @ W1)
    error = h @ W2 - y
    loss = np.mean(error**2)
    dh = error @ W2.T * (1 - np.tanh(h) ** 2)
    W2 -= 0.001 * h.T @ error
    W1 -= 0.001 * x.T @ dh
    if step % 100 == 0:
        print(f"step {step}: loss {loss:.3f}")
