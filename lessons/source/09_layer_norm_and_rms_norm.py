# %% [markdown]
r"""
# 9. LayerNorm and RMSNorm

**When a row of numbers is normalized by itself, what is lost, and what is kept?**

BatchNorm ties the samples of a batch together. So it needs two modes: *train mode* uses the batch's statistics, and *eval mode*, where a sample may come alone, uses running averages saved in training. The two norms that transformers use cut that tie. LayerNorm takes the mean and variance of each sample's own features, and RMSNorm leaves out even the mean. You will derive both, draw them, and train with them.

You need lessons 3 and 5. Allow about 90 minutes.
"""

# %%
import numpy as np
from threadpoolctl import threadpool_limits

import tinynorm as tn
from tinynorm import nn, optim, plots, toy
from tinynorm.lesson import check, check_op, check_stage, explore, own
from tinynorm.nn import functional as F

one_thread = threadpool_limits(1)  # on small arrays, more threads only slow other notebooks
rng = np.random.default_rng(0)

# %% [markdown]
r"""
## Three numbers first

Let one sample be the row $x = (2, 0, 4)$. From here on, $N = 3$ counts the features of a row, and no longer the samples of a batch.

**LayerNorm** subtracts the row's mean, $\mu = 2$, which leaves $(0, -2, 2)$. The mean of those squares is the variance, $v = 8/3$, and its root is $\sigma \approx 1.633$. Dividing by that gives $\hat x \approx (0, -1.225, 1.225)$.

**RMSNorm** subtracts nothing. The mean of the squares of $x$ itself is $m = 20/3$. Its root, the *root mean square*, is $r \approx 2.582$. Dividing by that gives $\hat x \approx (0.775, 0, 1.549)$.

In general, with a tiny $\varepsilon$ under each root,

$$\text{LayerNorm:} \quad \hat x = \frac{x - \mu}{\sigma}, \quad \sigma = \sqrt{v + \varepsilon}, \quad y = \gamma \hat x + \beta,$$

$$\text{RMSNorm:} \quad \hat x = \frac{x}{r}, \quad r = \sqrt{m + \varepsilon}, \quad y = \gamma \hat x.$$

The *affine* parameters, $\gamma$ and $\beta$, have one entry for each feature. A new layer has $\gamma = 1$ and $\beta = 0$.

**Predict.** We multiply the row by 10, or add 10 to each entry. Which change does each norm fail to notice? (The 3 in each call is $N$.)
"""

# %%
x = np.array([2.0, 0.0, 4.0])
print(f"{'':8}{'LayerNorm':26}RMSNorm")
for name, row in {"x": x, "10 x": 10 * x, "x + 10": x + 10}.items():
    layer, rms = F.layer_norm(row, 3).numpy(), F.rms_norm(row, 3).numpy()
    print(f"{name:8}{layer.round(3)!s:26}{rms.round(3)}")

# %% tags=["claim"]
assert np.allclose([x.std(), np.sqrt((x * x).mean())], [1.633, 2.582], atol=5e-4)
for row in (x, 10 * x, x + 10):
    assert np.allclose(F.layer_norm(row, 3).numpy(), [0, -1.225, 1.225], atol=5e-4)
for row in (x, 10 * x):
    assert np.allclose(F.rms_norm(row, 3).numpy(), [0.775, 0, 1.549], atol=5e-4)
assert not np.allclose(rms, F.rms_norm(x, 3).numpy(), atol=0.1)

# %% [markdown]
r"""
<details><summary>Answer to the prediction</summary>

Both are *invariant* to the scale. Only LayerNorm is invariant to the shift.

</details>

## Backward through RMSNorm

We begin with the simpler norm, for a batch of shape $(B, N)$.
"""


# %%
def rms_forward(x, gamma, eps=1e-5):
    m = np.mean(x * x, axis=1, keepdims=True)  # (B, 1)
    r = np.sqrt(m + eps)  # (B, 1)
    x_hat = x / r  # (B, N)
    y = gamma * x_hat  # (B, N)
    return y


# %% tags=["hide-input"]
# Makes the random batches that the checks try; run it, no need to read it.
def examples(parameters, shapes=((8, 5), (7, 3), (3, 8))):
    """Inputs for the checks: a batch of each shape, and parameters with one entry a feature."""
    stream = np.random.default_rng(9)
    return [(stream.normal(0.5, 2, s), *stream.normal(size=(parameters, s[1]))) for s in shapes]


def check_each(op, cases, forward):
    """The outcome of the first case that fails, if any does."""
    return min((check_op(op, case, forward=forward) for case in cases), key=bool)


# %% [markdown]
r"""
As in lesson 5, each stage is checked by itself, on batches of several shapes, and you may change its arguments to any of the forward pass's names. You know the first step already, from `dy` to `dx_hat`.

### Exercise 1a: the mean square

Take two steps, from $d\hat x$ to `dr` and from there to `dm`. Return `dm`, which has one number for each row.

<details><summary>Hint</summary>

Which entries of $\hat x$ were divided by one row's $r$? Each sends back its gradient, times a local derivative.

</details>
"""


# %%
def rms_dm(dx_hat, x, r):
    ### BEGIN SOLUTION
    dr = np.sum(dx_hat * -x / r**2, axis=1, keepdims=True)  # a whole row shares one r
    return dr / (2 * r)
    ### END SOLUTION


# %% tags=["also"]
def rms_dm(dx_hat, x, m, eps):
    return -0.5 * np.sum(dx_hat * x * (m + eps) ** -1.5, axis=-1)


# %% tags=["wrong"]
# says: the wrong axes
def rms_dm(dx_hat, x, r):
    return np.sum(-0.5 * dx_hat * x / r**3, axis=0)


# %% tags=["wrong"]
# says: off by a 2
def rms_dm(dx_hat, x, r):
    return -np.sum(dx_hat * x, axis=1, keepdims=True) / r**3


# %% tags=["check"]
check_stage(rms_dm, rms_forward, "m", examples(1, [(5, 4), (7, 3), (3, 8), (6, 2)]))

# %% [markdown]
r"""
### Exercise 1b: the input

Find every line of `rms_forward` that uses `x`, and return `dx`.

<details><summary>Hint</summary>

There are two paths: straight to $\hat x$, and by way of $m$. How much does one entry put into $m$?

</details>
"""


# %%
def rms_dx(dx_hat, dm, x, r):
    ### BEGIN SOLUTION
    return dx_hat / r + dm * 2 * x / x.shape[1]
    ### END SOLUTION


# %% tags=["also"]
def rms_dx(dx_hat, x_hat, r):
    return (dx_hat - x_hat * (dx_hat * x_hat).mean(-1)[:, None]) / r


# %% tags=["wrong"]
# says: through `m` is missing
def rms_dx(dx_hat, dm, x, r):
    return dx_hat / r


# %% tags=["wrong"]
# says: Has each term of a mean its 1/N?
def rms_dx(dx_hat, dm, x, r):
    return dx_hat / r + dm * 2 * x


# %% tags=["check"]
check_stage(rms_dx, rms_forward, "x", examples(1))

# %% [markdown]
r"""
### Exercise 1c: fuse RMSNorm

Put your `dm` into your `dx`, and simplify until it needs only $\hat x$, $r$ and $d\hat x$. Return `dx, dgamma`.

<details><summary>Hint 1</summary>

Write $r \hat x$ for each $x$. A sum divided by $N$ is a mean.

</details>
<details><summary>Hint 2</summary>

Which outputs share one entry of $\gamma$?

</details>
"""


# %%
class MyRMSNorm(tn.Op):
    def forward(self, x, gamma, *, eps=1e-5):
        self.gamma = gamma
        self.r = np.sqrt(np.mean(x * x, axis=1, keepdims=True) + eps)
        self.x_hat = x / self.r
        return gamma * self.x_hat

    def backward(self, dy):
        ### BEGIN SOLUTION
        dx_hat = dy * self.gamma
        radial_part = self.x_hat * np.mean(dx_hat * self.x_hat, axis=1, keepdims=True)
        return (dx_hat - radial_part) / self.r, np.sum(dy * self.x_hat, axis=0)
        ### END SOLUTION


# %% tags=["also"]
class MyRMSNorm(MyRMSNorm):
    def backward(self, dy):
        x, dx_hat = self.x_hat * self.r, dy * self.gamma
        dm = -0.5 * (dx_hat * x).sum(-1, keepdims=True) / self.r**3
        return dx_hat / self.r + 2 * dm * x / x.shape[1], np.einsum("bi,bi->i", dy, self.x_hat)


# %% tags=["wrong"]
# says: lacks the path
class MyRMSNorm(MyRMSNorm):
    def backward(self, dy):
        return dy * self.gamma / self.r, np.sum(dy * self.x_hat, axis=0)


# %% tags=["wrong"]
# says: shape
class MyRMSNorm(MyRMSNorm):
    def backward(self, dy):
        dx_hat = dy * self.gamma
        radial_part = self.x_hat * np.mean(dx_hat * self.x_hat, axis=1, keepdims=True)
        return (dx_hat - radial_part) / self.r, np.sum(dy * self.x_hat, axis=1)


# %% tags=["check"]
check_each(MyRMSNorm, examples(1), rms_forward)

# %% [markdown] tags=["reveals"]
r"""
<details><summary>The worked derivation</summary>

Within one row, $dr = -\sum_j d\hat x_j \, x_j / r^2$ and $dm = dr / (2r)$. The two paths to $x_i$ give

$$dx_i = \frac{d\hat x_i}{r} + \frac{2 x_i}{N} \, dm = \frac{d\hat x_i}{r} - \frac{x_i}{N r^3} \sum_j d\hat x_j \, x_j.$$

With $x = r \hat x$, that is $dx = \left( d\hat x - \hat x \operatorname{mean}(d\hat x \, \hat x) \right) / r$. A column shares its $\gamma$, so $d\gamma$ is the sum of $dy \, \hat x$ over the samples.

</details>
"""

# %% [markdown]
r"""
## The plane and the sphere

A row of three numbers is a point in space, so we can draw what happens to it.

**The sphere.** After either norm, the squares of $\hat x$ have the mean 1, so $\hat x$ lies on the sphere of radius $\sqrt N$. RMSNorm only rescales $x$ until it meets that sphere. It is the L2 normalization of lesson 3, times $\sqrt N$.

**The plane.** The rows with mean 0 form the plane at right angles to $(1, 1, 1)$, which points up in the picture. Subtracting $\mu$ drops $x$ onto that plane. LayerNorm does that first, and then goes to the sphere, so its output is on the circle where the two meet. **LayerNorm is RMSNorm of the centered row.**

**Predict.** The slider adds the same number to all three entries. Which output will move? At what mean will the two meet?
"""


# %% tags=["hide-input"]
# Draws the row and both outputs, under a slider; run it, no need to read it.
def draw(mean):
    row = x - x.mean() + mean
    return plots.plane_and_sphere(row, F.layer_norm(row, 3).numpy(), F.rms_norm(row, 3).numpy())


explore(draw, "mean of the row", [i / 2 for i in range(-4, 5)], start=2.0)

# %% [markdown]
r"""
<details><summary>Answer to the prediction</summary>

The row always drops onto the same point of the plane, so LayerNorm's output stays still. RMSNorm's slides over the sphere, and meets it when the mean is 0. Of a row's $N$ degrees of freedom, RMSNorm discards one, the length, and LayerNorm two, the mean and the variance.

</details>
"""

# %% tags=["claim"]
rows = np.random.default_rng(1).normal(size=(4, 5))
centered = rows - rows.mean(-1, keepdims=True)
assert np.allclose(F.layer_norm(rows, 5).numpy(), F.rms_norm(centered, 5, eps=1e-5).numpy())
assert np.allclose(F.rms_norm(rows, 5).numpy(), 5**0.5 * F.l2_normalize(rows).numpy())

# %% [markdown]
r"""
## Backward through LayerNorm
"""


# %%
def layer_forward(x, gamma, beta, eps=1e-5):
    mu = np.mean(x, axis=1, keepdims=True)  # (B, 1)
    centered = x - mu  # (B, N)
    var = np.mean(centered * centered, axis=1, keepdims=True)  # (B, 1)
    sigma = np.sqrt(var + eps)  # (B, 1)
    x_hat = centered / sigma  # (B, N)
    y = gamma * x_hat + beta  # (B, N)
    return y


# %% [markdown]
r"""
From `centered` to `x_hat`, this is RMSNorm: `dvar` is your `dm`, and `dcentered` is your `dx`. Two stages are left, and then you fuse them.

### Exercise 2a: the mean

Return `dmu`, one number for each row. Does `dvar` matter at all?

<details><summary>Hint</summary>

One $\mu$ was subtracted from every entry of its row. Write `dcentered` as in exercise 1b, and try each term on the row $(2, 0, 4)$.

</details>
"""


# %%
def layer_dmu(dx_hat, dvar, centered, sigma):
    ### BEGIN SOLUTION
    # The path through var holds the sum of a centered row, which is 0.
    return -np.sum(dx_hat, axis=1, keepdims=True) / sigma
    ### END SOLUTION


# %% tags=["also"]
def layer_dmu(dx_hat, dvar, centered, sigma):
    return np.sum(-dx_hat / sigma, axis=1) + dvar[:, 0] * np.mean(-2 * centered, axis=1)


# %% tags=["wrong"]
# says: wrong sign
def layer_dmu(dx_hat, dvar, centered, sigma):
    return np.sum(dx_hat, axis=1, keepdims=True) / sigma


# %% tags=["wrong"]
# says: Is there a mean where a sum belongs?
def layer_dmu(dx_hat, dvar, centered, sigma):
    return -np.mean(dx_hat, axis=1, keepdims=True) / sigma


# %% tags=["check"]
check_stage(layer_dmu, layer_forward, "mu", examples(2))

# %% [markdown]
r"""
### Exercise 2b: three paths to the input

Return `dx`. An entry of $x$ reaches $\hat x$ directly, through the variance, and through the mean.

<details><summary>Hint</summary>

The first two paths together are `dcentered`. For the third, how far does $\mu$ move when one entry of its row moves by 1?

</details>
"""


# %%
def layer_dx(dx_hat, dvar, dmu, centered, sigma):
    ### BEGIN SOLUTION
    n = centered.shape[1]
    return dx_hat / sigma + dvar * 2 * centered / n + dmu / n
    ### END SOLUTION


# %% tags=["also"]
def layer_dx(dcentered):
    return dcentered - dcentered.mean(-1, keepdims=True)


# %% tags=["wrong"]
# says: through `mu` is missing
def layer_dx(dx_hat, dvar, dmu, centered, sigma):
    return dx_hat / sigma + dvar * 2 * centered / centered.shape[1]


# %% tags=["wrong"]
# says: Has each term of a mean its 1/N?
def layer_dx(dx_hat, dvar, dmu, centered, sigma):
    return dx_hat / sigma + dvar * 2 * centered / centered.shape[1] + dmu


# %% tags=["check"]
check_stage(layer_dx, layer_forward, "x", examples(2))

# %% [markdown]
r"""
### Exercise 2c: fuse LayerNorm

Simplify again, until `dx` needs only $\hat x$, $\sigma$ and $d\hat x$. Return `dx, dgamma, dbeta`.

<details><summary>Hint</summary>

Start from RMSNorm's formula. Which path is new? For each sum, ask whether it runs along a row or down a column.

</details>
"""


# %%
class MyLayerNorm(tn.Op):
    def forward(self, x, gamma, beta, *, eps=1e-5):
        self.gamma = gamma
        centered = x - np.mean(x, axis=1, keepdims=True)
        self.sigma = np.sqrt(np.mean(centered * centered, axis=1, keepdims=True) + eps)
        self.x_hat = centered / self.sigma
        return gamma * self.x_hat + beta

    def backward(self, dy):
        ### BEGIN SOLUTION
        dx_hat = dy * self.gamma
        mean_part = np.mean(dx_hat, axis=1, keepdims=True)  # along a row
        radial_part = self.x_hat * np.mean(dx_hat * self.x_hat, axis=1, keepdims=True)
        dx = (dx_hat - mean_part - radial_part) / self.sigma
        return dx, np.sum(dy * self.x_hat, axis=0), np.sum(dy, axis=0)  # down a column
        ### END SOLUTION


# %% tags=["also"]
class MyLayerNorm(MyLayerNorm):
    def backward(self, dy):
        n, g, x_hat = dy.shape[1], dy * self.gamma, self.x_hat
        dx = n * g - g.sum(1)[:, None] - x_hat * (g * x_hat).sum(1)[:, None]
        return dx / (n * self.sigma), (dy * x_hat).sum(0), dy.sum(0)


# %% tags=["also"]
class MyLayerNorm(MyLayerNorm):
    def backward(self, dy):  # through RMSNorm, and then through the centering
        centered, dx_hat = self.x_hat * self.sigma, dy * self.gamma
        dvar = -0.5 * np.sum(dx_hat * centered, axis=1, keepdims=True) / self.sigma**3
        dcentered = dx_hat / self.sigma + 2 * dvar * centered / dy.shape[1]
        dx = dcentered - dcentered.mean(1, keepdims=True)
        return dx, np.einsum("bi,bi->i", dy, self.x_hat), np.einsum("bi->i", dy)


# %% tags=["also"]
class MyLayerNorm(MyLayerNorm):
    def backward(self, dy):  # a Jacobian matrix for each row
        n = dy.shape[1]
        dx, dgamma, dbeta = np.zeros_like(dy), np.zeros(n), np.zeros(n)
        for b, x_hat in enumerate(self.x_hat):
            matrix = (np.eye(n) - 1 / n - np.outer(x_hat, x_hat) / n) / self.sigma[b]
            dx[b] = dy[b] @ np.diag(self.gamma) @ matrix
            dgamma, dbeta = dgamma + dy[b] * x_hat, dbeta + dy[b]
        return dx, dgamma, dbeta


# %% tags=["wrong"]
# says: gamma
class MyLayerNorm(MyLayerNorm):
    def backward(self, dy):
        radial_part = self.x_hat * (dy * self.x_hat).mean(-1, keepdims=True)
        dx = self.gamma / self.sigma * (dy - dy.mean(-1, keepdims=True) - radial_part)
        return dx, (dy * self.x_hat).sum(0), dy.sum(0)


# %% tags=["wrong"]
# says: lacks the path
class MyLayerNorm(MyLayerNorm):
    def backward(self, dy):
        dx_hat = dy * self.gamma
        radial_part = self.x_hat * (dx_hat * self.x_hat).mean(-1, keepdims=True)
        return (dx_hat - radial_part) / self.sigma, (dy * self.x_hat).sum(0), dy.sum(0)


# %% tags=["check", "main"]
check_each(MyLayerNorm, examples(2), layer_forward)

# %% [markdown] tags=["reveals"]
r"""
<details><summary>The worked derivation</summary>

Within one row, $d\mu = -\sum_j d\hat x_j / \sigma$, since the path through the variance holds $\sum_j (x_j - \mu) = 0$. Each entry gets $d\mu / N$ on top of what RMSNorm would give the centered row:

$$dx = \frac{d\hat x - \operatorname{mean}(d\hat x) - \hat x \operatorname{mean}(d\hat x \, \hat x)}{\sigma}.$$

$d\gamma$ and $d\beta$ are the sums of $dy \, \hat x$ and of $dy$ over the samples.

</details>

Read your formula from the picture. The output can move only along the circle. One term removes the part of the gradient that points off the plane, and another the part that points off the sphere. RMSNorm, like lesson 3's norm, removes only the second.

**Predict.** At $x = (2, 0, 4)$ we send back three upstream gradients: $(1, 1, 1)$, which points up; $(0, -1, 1)$, along LayerNorm's $\hat x$; and $(2, -1, -1)$, at right angles to both. Which get through LayerNorm?
"""

# %% tags=["reveals"]
layer_jacobian = tn.jacobian(lambda x: F.layer_norm(x, 3), x).numpy()
rms_jacobian = tn.jacobian(lambda x: F.rms_norm(x, 3), x).numpy()
print(f"{'dy':14}{'dx of LayerNorm':26}dx of RMSNorm")
for dy in ([1, 1, 1], [0, -1, 1], [2, -1, -1]):
    layer, rms = ((dy @ jacobian).round(3) + 0.0 for jacobian in (layer_jacobian, rms_jacobian))
    print(f"{dy!s:14}{layer!s:26}{rms}")

# %% tags=["claim"]
assert np.allclose([[1, 1, 1], [0, -1, 1]] @ layer_jacobian, 0, atol=1e-5)
assert np.allclose([2, -1, -1] @ layer_jacobian, np.array([2, -1, -1]) / x.std(), atol=1e-5)
assert (np.linalg.norm([[1, 1, 1], [0, -1, 1], [2, -1, -1]] @ rms_jacobian, axis=1) > 0.1).all()

# %% [markdown] tags=["reveals"]
r"""
<details><summary>Answer to the prediction</summary>

Only the third, which is the circle's tangent. It comes through whole, divided by $\sigma$. RMSNorm lets a part of all three through.

</details>
"""

# %% [markdown]
r"""
### A question to answer in words

BatchNorm's `dx` is often written with $\gamma / \sigma$ in front, and $dy$ in place of $d\hat x$ inside the means. A friend carries that over to LayerNorm, runs a gradient check on a new layer, and it passes. Why is the formula right for BatchNorm and wrong here? Why did the check pass, and how would you change it?
"""

# %% [markdown]
r"""
### BEGIN SOLUTION
A factor can leave a mean only if it is the same in every term. BatchNorm's means run down a column, which has one $\gamma$. LayerNorm's run along a row, where $\gamma$ differs from feature to feature, so it must stay inside. A new layer has $\gamma = 1$ throughout, so the two formulas agree until training moves it. Check with a random $\gamma$.
### END SOLUTION
"""

# %% [markdown]
r"""
## Train with your ops

RMSNorm was proposed on the guess that it is the rescaling that helps, and that the centering can be spared. Your two ops can test that, each in a layer that holds its affine parameters.
"""


# %%
class MyLayerNormLayer(nn.Module):
    def __init__(self, n):
        self.weight, self.bias = nn.Parameter(tn.ones(n)), nn.Parameter(tn.zeros(n))

    def forward(self, x):
        return tn.apply(MyLayerNorm, x, self.weight, self.bias)


class MyRMSNormLayer(nn.Module):
    def __init__(self, n):
        self.weight = nn.Parameter(tn.ones(n))

    def forward(self, x):
        return tn.apply(MyRMSNorm, x, self.weight)


LayerNorm = own(MyLayerNormLayer, check_each(MyLayerNorm, examples(2), layer_forward), nn.LayerNorm)
is_right = check_each(MyRMSNorm, examples(1), rms_forward)
RMSNorm = own(MyRMSNormLayer, is_right, lambda n: nn.RMSNorm(n, eps=1e-5))

# %% [markdown]
r"""
We train six hidden layers on the digits. Each line is the median of three seeds, in a band from best to worst. A run that diverges scores 90%, which is chance.

**Predict.** Will dropping the mean cost anything at the best learning rate? And at one that is too high?
"""

# %% tags=["hide-input"]
# Trains with each norm at three learning rates, and draws the errors; run it, no need to read it.
train, test = toy.digits()
settings = {"epochs": 8, "schedule": lambda done: 1 - done, "progress": False}
models = {}


def error(name, lr, seed):
    tn.manual_seed(seed)
    model = models[name, lr, seed] = toy.MLP(norms[name], depth=6, width=64)
    optimizer = optim.SGD(model.parameters(), lr=lr)
    history = toy.fit(model, train, test, optimizer=optimizer, seed=seed, **settings)
    return 90.0 if history.diverged else 100 * (1 - history.test_accuracy[-1])


rates = [0.1, 0.3, 1]
norms = {"no norm": nn.Identity, "LayerNorm": LayerNorm, "RMSNorm": RMSNorm}
errors = {name: [[error(name, lr, seed) for lr in rates] for seed in range(3)] for name in norms}
plots.lines(rates, errors, xlabel="learning rate", ylabel="held-out error (%)", log="xy")

# %% tags=["claim"]
plain, layer, rms = (np.median(runs, axis=0) for runs in errors.values())
assert abs(layer.min() - rms.min()) < 2 and max(layer.min(), rms.min()) < 6 and plain.min() < 8
assert layer[-1] < 12 and rms[-1] > 1.3 * layer[-1] and plain[-1] > 40

# %% [markdown]
r"""
<details><summary>Answer to the prediction</summary>

At their best rates both norms get under 6% wrong, too close for three seeds to tell apart. At rate 1 the plain network fails, LayerNorm stays under 12%, and RMSNorm is clearly worse. So here the centering buys tolerance of a high rate, and not a better best result.

</details>

## From one norm to the other

### Exercise 3: centering for free

After a `Linear` layer, the centering can be had for nothing. The layer computes `x @ weight.T + bias`, where `weight` has one row for each output. Find a new weight and bias with which RMSNorm gives just what LayerNorm gave with the old ones, for every input and any size of layer.

<details><summary>Hint 1</summary>

Make the `Linear` layer give rows that are already centered.

</details>
<details><summary>Hint 2</summary>

The mean of the outputs is itself a linear function of `x`. What are its weights, and what is its bias?

</details>
"""


# %%
def centered_linear(weight, bias):
    """Return the new (weight, bias)."""
    ### BEGIN SOLUTION
    # The mean output is x @ weight.mean(0) + bias.mean(). Take that from each output.
    return weight - weight.mean(0), bias - bias.mean()
    ### END SOLUTION


# %% tags=["also"]
def centered_linear(weight, bias):
    centering = np.eye(len(bias)) - 1 / len(bias)
    return [centering @ weight, centering @ bias]


# %% tags=["wrong"]
# says: Which axis of the weight counts the outputs?
def centered_linear(weight, bias):
    return weight - weight.mean(1, keepdims=True), bias - bias.mean()


# %% tags=["wrong"]
# says: Look at the bias
def centered_linear(weight, bias):
    return weight - weight.mean(0), bias


# %% tags=["wrong"]
# says: Return two arrays
def centered_linear(weight, bias):
    return weight - weight.mean(0)


# %% tags=["check", "hide-input"]
# Checks your answer on layers of several sizes; run it, no need to read it.
def check_centering(shapes=((6, 4), (3, 5), (8, 3), (4, 9))):
    def test():
        for n, inputs in shapes:
            weight, bias = rng.normal(size=(n, inputs)), rng.normal(size=n)
            new = centered_linear(weight.copy(), bias.copy())
            is_pair = isinstance(new, tuple | list) and len(new) == 2
            assert is_pair, "Return two arrays: the weight, and the bias."
            fits = np.shape(new[0]) == weight.shape and np.size(new[1]) == n
            assert fits, "The new weight and bias must have the shapes of the old ones."
            for scale, advice in [
                (0, "The norms differ even at x = 0. Look at the bias."),
                (3, "The bias is right. Which axis of the weight counts the outputs?"),
            ]:
                x = scale * rng.normal(size=(8, inputs))
                after = F.rms_norm(x @ np.transpose(new[0]) + np.ravel(new[1]), n, eps=1e-12)
                before = F.layer_norm(x @ weight.T + bias, n, eps=1e-12)
                assert np.allclose(after.numpy(), before.numpy(), atol=1e-6), advice

    return check(test, by_hand=centered_linear)


check_centering()

# %% [markdown]
r"""
Now take a network that you trained with LayerNorm, and swap in your RMSNorm, keeping $\gamma$ and $\beta$: once with the weights as they are, and once with your centered ones. (Until exercise 3 is right, that run centers each row as it goes.)
"""

# %% tags=["hide-input"]
# Swaps the norms in a trained network, and draws its logits; run it, no need to read it.
model = models["LayerNorm", 0.3, 0]
recenter = own(centered_linear, check_centering(), None)


def with_rms_norm(h, center):
    for i in range(0, len(model) - 1, 3):  # Linear, norm, ReLU
        weight, bias = model[i].weight.numpy(), model[i].bias.numpy()
        if center and recenter:
            weight, bias = recenter(weight.copy(), bias.copy())
        h = h @ np.transpose(weight) + np.ravel(bias)
        if center and not recenter:
            h = h - h.mean(1, keepdims=True)
        h = RMSNorm(64)(h).numpy() * model[i + 1].weight.numpy() + model[i + 1].bias.numpy()
        h = np.maximum(h, 0)
    return model[-1](h).numpy()


logits = {
    "LayerNorm": model(test[0]).numpy(),
    "RMSNorm, swapped in": with_rms_norm(test[0], center=False),
    "RMSNorm, centered weights": with_rms_norm(test[0], center=True),
}
changes = {name: np.abs(z - logits["LayerNorm"]).max(1) for name, z in logits.items()}
for name, change in changes.items():
    print(f"{name:26} largest change of a logit: {change.max():.1g}")

alt = (
    "Four digits, each above its logits. Centered RMSNorm matches LayerNorm; a plain swap does not."
)
fig, axes = plots.figure(4, 2, alt=alt, size=(9, 4.2), sharey="row", height_ratios=(1, 2))
for (top, bottom), i in zip(axes.T, np.argsort(-changes["RMSNorm, swapped in"])):
    top.imshow(test[0][i].reshape(8, 8), cmap="gray_r")
    top.axis("off")
    for (name, z), style in zip(logits.items(), ["o", "s", "k+"]):
        bottom.plot(z[i], style, label=name, ms=4 if style == "s" else 7)
    bottom.set(xticks=range(10), xlabel="class")
axes[1, 0].set_ylabel("logit")
fig.legend(*bottom.get_legend_handles_labels(), loc="outside lower center", ncols=3, frameon=False)
fig

# %% tags=["claim"]
assert changes["RMSNorm, centered weights"].max() < 1e-3
assert changes["RMSNorm, swapped in"].max() > 0.3

# %% [markdown]
r"""
These are the four held-out digits that the plain swap disturbs most. With your centered weights each cross sits on its dot: the network computes what it did before, with no retraining, and never takes a row's mean.
"""

# %% [markdown] tags=["reveals"]
r"""
## What to remember

- Both norms treat each row by itself, so they need no running statistics and no eval mode.
- RMSNorm scales a row onto a sphere. LayerNorm first drops it onto the plane of mean 0. Each backward pass removes what points off those surfaces.
- The means run along a row, with $\gamma$ inside them. The affine parameters' gradients are sums down a column.
"""

# %% [markdown]
r"""
Save this notebook. Next, in lesson 19, your answers become one library, and you train a language model on it.

**Papers.** Jimmy Lei Ba, Jamie Ryan Kiros and Geoffrey E. Hinton (2016) introduce [Layer Normalization](https://arxiv.org/abs/1607.06450), and Biao Zhang and Rico Sennrich (2019) [Root Mean Square Layer Normalization](https://arxiv.org/abs/1910.07467).
"""
