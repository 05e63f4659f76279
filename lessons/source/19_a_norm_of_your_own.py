# %% [markdown]
r"""
# 19. A norm of your own

You have written a tape, a linear layer, a loss and four norms, each in a notebook of its own. Together they are a deep-learning library.

**Can your library learn to write? And if you invent a norm for it, how will you know whether yours is better?**

You will gather your answers into one file, and train a language model on it with no tinynorm in the loop. Then you will invent a norm, derive its backward pass, and give it a fair trial.

You need the rest of the core, though you may have skipped exercises. Allow about 60 minutes.
"""

# %%
import importlib
import sys
import textwrap
from functools import partial
from inspect import signature
from unittest.mock import patch

import numpy as np
from threadpoolctl import threadpool_limits

import tinynorm as tn
from tinynorm import nn, optim, plots, toy
from tinynorm.lesson import check, check_function, check_op, gather, own

one_thread = threadpool_limits(1)  # on small arrays, more threads only slow other notebooks

# %% [markdown]
r"""
## Your library

Save your other notebooks. `gather` reads them, and writes your right answers into `my_library.py`, with any helpers that they call. Where one is missing, it fills in the course's. Solve that exercise later and run this cell again, and yours takes its place.
"""

# %%
print(gather())
lib = importlib.reload(importlib.import_module("my_library"))

# %% [markdown]
r"""
Open `my_library.py` from the file browser, and read it through. It imports NumPy and nothing else that needs installing. The file is yours: once you edit it, `gather` leaves it alone.

Around your pieces it has three small ops, a training loop, and a **language model**: a network that reads some text, and gives a logit for each character that could come next. This one reads eight characters, and looks up a learned vector for each, its **embedding**. Then come two blocks:

$$x \leftarrow x + \operatorname{linear}(\operatorname{ReLU}(\operatorname{linear}(\operatorname{norm}(x)))).$$

Adding a block's result to its input is called a **residual connection**. A GPT is built from such blocks, and from others that hold attention.

### Exercise 1: check the whole model

Each op has passed its check alone. Before you spend time on training, check that they work together.

`compute_loss()` runs a model on your tape, and returns a loss for each sample. That and `weight` are your `Tensor`s from lesson 1, with `.value`, `.grad` and `.backward()`. Return two gradients of the summed loss with respect to it: first your tape's, and then that of `lib.numerical_gradient(f, x, dy)`. Leave `weight.value` as you found it, and `lib.tape` empty.

<details><summary>Hint 1</summary>

`f` takes an array and returns an array. But the model reads its weight from `weight.value`, so `f` must put its argument there first.

</details>
<details><summary>Hint 2</summary>

An earlier backward pass may have left something in `weight.grad`. And each call of `f` leaves records behind.

</details>
"""


# %%
def both_gradients(compute_loss, weight):
    ### BEGIN SOLUTION
    def f(value):
        weight.value = value
        return compute_loss().value

    start = weight.value
    weight.grad = np.zeros_like(start)  # a backward pass adds to it
    loss = compute_loss()
    loss.backward()
    measured = lib.numerical_gradient(f, start, np.ones_like(loss.value))
    weight.value = start
    lib.tape.clear()
    return weight.grad.copy(), measured
    ### END SOLUTION


# %% tags=["also"]
def both_gradients(compute_loss, weight):
    def total(array):
        kept, weight.value = weight.value, array
        result = compute_loss().value.sum()
        weight.value = kept
        return result

    measured = lib.numerical_gradient(total, weight.value.copy(), np.array(1.0))
    before = weight.grad.copy()
    compute_loss().backward()
    return [weight.grad - before, measured]


# %% tags=["wrong"]
# says: earlier pass
def both_gradients(compute_loss, weight):
    def f(value):
        weight.value = value
        return compute_loss().value

    start, measured = weight.value, lib.numerical_gradient(f, weight.value, 1.0)
    weight.value = start
    compute_loss().backward()
    return weight.grad, measured


# %% tags=["wrong"]
# says: never sees
def both_gradients(compute_loss, weight):
    measured = lib.numerical_gradient(lambda x: compute_loss().value, weight.value, 1.0)
    weight.grad = weight.grad * 0
    compute_loss().backward()
    return weight.grad, measured


# %% tags=["wrong"]
# says: must be measured
def both_gradients(compute_loss, weight):
    weight.grad = weight.grad * 0
    compute_loss().backward()
    return weight.grad, weight.grad.copy()


# %% tags=["check", "hide-input"]
# Tries your function on an op whose backward is wrong on purpose; run it, no need to read it.
class Flawed:
    def forward(self, w):
        self.w = w
        return (w**3).sum(1, keepdims=True)

    def backward(self, dy):
        return dy * np.cos(self.w)


def guarded(f, x, dy, measure=lib.numerical_gradient):
    assert isinstance(x, np.ndarray), "numerical_gradient's x must be an array, not a Tensor."
    assert not isinstance(dy, lib.Tensor), "Its dy must be an array, not a Tensor."
    assert signature(f).parameters, "Its f must take an array as its argument."
    assert isinstance(f(x.copy()), np.ndarray | float), "Its f must return an array, not a Tensor."
    return measure(f, x, dy)


def test_both(shapes=((3, 4), (5, 2))):
    for value in map(np.random.default_rng(0).standard_normal, shapes):
        lib.tape.clear()
        weight = lib.Tensor(value.copy())
        weight.grad = weight.grad + 7
        with patch.object(lib, "numerical_gradient", guarded):
            got = both_gradients(partial(lambda w: lib.apply(Flawed, w), weight), weight)
        is_pair = isinstance(got, tuple | list) and [*map(np.shape, got)] == [value.shape] * 2
        assert is_pair, "Return two arrays, each with the shape of the weight."
        claimed, measured = got
        assert not np.allclose(measured, np.cos(value)), (
            "The second must be measured, and the first must come from the tape."
        )
        assert np.any(measured), "Your measured gradient is 0: the model never sees f's argument."
        assert np.allclose(measured, 3 * value**2, atol=1e-4), (
            "Your measured gradient is not that of the summed loss. Which dy gives a plain sum?"
        )
        assert not np.allclose(claimed, np.cos(value) + 7, atol=1e-3), (
            "Your tape's gradient still holds what an earlier pass left in weight.grad."
        )
        assert np.allclose(claimed, np.cos(value), atol=1e-3), (
            "The first must be weight.grad, after one backward pass from the loss."
        )
        assert np.allclose(weight.value, value, 0, 1e-12), "Put weight.value back as it was."
        assert not lib.tape, "Both are right. Now leave lib.tape empty."


check(test_both)

# %% [markdown]
r"""
We try it on every weight of a tiny model, in float64.
"""

# %%
tiny = lib.LanguageModel("abc", width=8)
batch = np.random.default_rng(0).integers(3, size=(5, lib.CONTEXT + 1))
for weight in tiny.weights:
    weight.value, weight.grad = weight.value.astype(float), np.zeros(weight.value.shape)
if check(test_both):
    gaps = [np.subtract(*both_gradients(lambda: tiny.loss(batch), w)) for w in tiny.weights]
    worst = max(np.abs(gap).max() for gap in gaps)
    print(f"largest gap, in {len(gaps)} arrays of weights: {worst:.0e}")
else:
    print("This needs exercise 1. You can go on without it.")

# %% tags=["claim"]
assert worst < 1e-6 and all(np.abs(w.grad).max() > 0.1 for w in tiny.weights)

# %% [markdown]
r"""
## Teach it to write

Our text is Python's own help pages, and their last tenth is held out. The loss is your cross-entropy, and `train` uses *Adam*: gradient descent that divides each weight's step by the RMS of its recent gradients. The score to beat is a **bigram** model's, which only counts which character follows which.

**Predict.** The model is told nothing about words or spelling. After some seconds of training, will it write any real words?
"""

# %%
text = lib.help_pages()  # or any long string of yours
alphabet, samples, held_out = lib.prepare(text)
model = lib.LanguageModel(alphabet, norm=lib.layer_norm)
print("Before training:", model.write(length=60))

steps = 900 if sys.platform == "emscripten" else 3000  # a browser is slower; more is better
losses = lib.train(model, samples, steps)
score, bigram = model.score(held_out), toy.Corpus(text).bigram_loss()
print(f"\nHeld-out loss: {score:.2f}. A bigram model's: {bigram:.2f}.\n")
print(*textwrap.wrap(model.write(), 90), sep="\n")

# %% tags=["hide-input"]
# Draws the loss; run it, no need to read it.
smooth = np.convolve(losses, np.ones(25) / 25, "valid")
curves = {"your model": smooth, "bigram model, held out": np.full(len(smooth), bigram)}
alt = "The training loss falls below the bigram model's early on, and goes on falling."
plots.lines(None, curves, xlabel="step", ylabel="loss (mean of 25 steps)", alt=alt)

# %% tags=["claim"]
words = model.write().split()
assert score < bigram - 0.5 and np.mean([w in set(text.split()) for w in words]) > 0.5
assert smooth[len(smooth) // 5] < bigram

# %% [markdown]
r"""
It makes no sense, but many of its words are real. Every gradient that taught it came through your backward passes, along your tape. On your own machine, `python my_library.py` does the same.

You have BatchNorm too. Here is a short run of a smaller model with each.
"""


# %%
def short_run(norm, seed=0):
    model = lib.LanguageModel(alphabet, norm, width=32, seed=seed)
    return model, np.mean(lib.train(model, samples, steps=300, batch_size=64, seed=seed)[-50:])


pair = {"LayerNorm": short_run(lib.layer_norm), "BatchNorm": short_run(lib.batch_norm)}
for name, (small, loss) in pair.items():
    print(f"{name}, training loss {loss:.2f}: {small.write(length=60)}")

# %% tags=["claim"]
assert abs(pair["LayerNorm"][1] - pair["BatchNorm"][1]) < 0.1
one, other = (pair["BatchNorm"][0].logits(samples[[i], :-1]).value for i in (0, 50))
lib.tape.clear()
assert np.array_equal(one, other)

# %% [markdown]
r"""
**In your own words.** They train about equally well. Why does the model with BatchNorm write a mere jumble of letters? Look at the shape of what `write` gives to `logits`, and say what would put it right.
"""

# %% [markdown]
r"""
### BEGIN SOLUTION
`write` runs a batch of one sample. Each feature is then its own mean, so BatchNorm's $\hat x$ is 0 and its output is $\beta$, whatever came in. The last norm wipes out all that the model has read, and every character is drawn from one fixed distribution. It would need statistics that were kept from training, as in lesson 6. LayerNorm and RMSNorm treat each sample alone, so they work alike on any batch.
### END SOLUTION
"""

# %% [markdown]
r"""
## Invent a norm

A new norm often begins as a small change to an old one. RMSNorm measures a row's size by squares and a root. Why not by its mean absolute value, which one outlier moves less?

$$m = \operatorname{mean}(|x|) + \varepsilon, \qquad \hat x = x / m, \qquad y = \gamma \, \hat x.$$

For the row $(3, -4, 0, 1)$, $m$ is about 2, and $\hat x = (1.5, -2, 0, 0.5)$.

### Exercise 2: the L1 norm

Derive its backward pass, and return `dx, dgamma`. This time no stages are laid out for you.

<details><summary>Hint 1</summary>

Go back one value at a time: $d\hat x$, then $dm$, then the two paths into $x$.

</details>
<details><summary>Hint 2</summary>

What is the derivative of $|x_i|$ where $x_i$ is positive, and where it is negative? NumPy has a function for that.

</details>
"""


# %%
class L1Norm(tn.Op):
    def forward(self, x, gamma, *, eps=1e-5):
        self.gamma = gamma
        self.m = np.mean(np.abs(x), axis=-1, keepdims=True) + eps
        self.x_hat = x / self.m
        return gamma * self.x_hat

    def backward(self, dy):
        ### BEGIN SOLUTION
        dx_hat = dy * self.gamma
        through_m = np.sign(self.x_hat) * np.mean(dx_hat * self.x_hat, axis=-1, keepdims=True)
        return (dx_hat - through_m) / self.m, np.sum(dy * self.x_hat, axis=0)
        ### END SOLUTION


# %% tags=["also"]
class L1Norm(L1Norm):
    def backward(self, dy):
        x = self.x_hat * self.m
        dm = -(dy * self.gamma * x).sum(1)[:, None] / self.m**2
        dx = dy * self.gamma / self.m + np.where(x > 0, dm, -dm) / x.shape[1]
        return dx, np.einsum("ij,ij->j", dy, self.x_hat)


# %% tags=["wrong"]
# says: path
class L1Norm(L1Norm):
    def backward(self, dy):
        return dy * self.gamma / self.m, np.sum(dy * self.x_hat, axis=0)


# %% tags=["wrong"]
# says: dx
class L1Norm(L1Norm):
    def backward(self, dy):
        dx_hat = dy * self.gamma
        radial_part = self.x_hat * np.mean(dx_hat * self.x_hat, axis=-1, keepdims=True)
        return (dx_hat - radial_part) / self.m, np.sum(dy * self.x_hat, axis=0)


# %% tags=["check", "hide-input"]
# Tries your op on two shapes; run it, no need to read it.
normal = np.random.default_rng(19).normal
cases = [(normal(0.3, 1, (rows, n)), normal(1, 0.5, n)) for rows, n in [(5, 4), (3, 8)]]


def l1_forward(x, gamma, eps=1e-5):
    m = np.mean(np.abs(x), axis=-1, keepdims=True) + eps
    x_hat = x / m
    return gamma * x_hat


def check_l1(first, second):
    return check_op(L1Norm, first, forward=l1_forward) and check_op(
        L1Norm, second, forward=l1_forward
    )


check_l1(*cases)

# %% tags=["claim"]
assert np.allclose(l1_forward(np.array([3.0, -4, 0, 1]), 1), [1.5, -2, 0, 0.5], atol=1e-4)

# %% [markdown] tags=["reveals"]
r"""
You followed rules, and a program can follow them too. `tn.write_backward` derives the backward pass of a plain NumPy function. Finish the exercise first, and then compare its steps with yours.
"""

# %% tags=["reveals"]
tn.write_backward(l1_forward, cases[0])

# %% [markdown]
r"""
### Exercise 3: a norm of your own

Now invent one, and write both of its passes. `x` has a sample in each row, and `gamma` has a weight for each column. The check takes any norm that

- treats each row by itself, and keeps its shape;
- keeps its output's size steady: an input 100 times as large may make it 3 times as large at most;
- is not just a multiple of LayerNorm, RMSNorm or the L1 norm;
- has the right gradients.

<details><summary>Hint 1</summary>

Measure a row's size in another way: by higher powers, by its largest entry, by its range. Or centre it first. Or use no statistic at all, and squash each entry.

</details>
<details><summary>Hint 2</summary>

Give each value of the forward pass a name, and keep any divisor away from 0. If the backward pass will not come right, the check says where to look.

</details>
"""


# %%
class MyNorm(tn.Op):
    def forward(self, x, gamma):
        ### BEGIN SOLUTION
        self.gamma = gamma  # one norm of many: it divides by the fourth root of the mean of x⁴
        self.r = (np.mean(np.square(x * x), axis=-1, keepdims=True) + 1e-10) ** 0.25
        self.x_hat = x / self.r
        return gamma * self.x_hat
        ### END SOLUTION

    def backward(self, dy):
        ### BEGIN SOLUTION
        dx_hat, x_hat = dy * self.gamma, self.x_hat
        through_r = x_hat * x_hat * x_hat * np.mean(dx_hat * x_hat, axis=-1, keepdims=True)
        return (dx_hat - through_r) / self.r, np.sum(dy * x_hat, axis=0)
        ### END SOLUTION


# %% tags=["also"]
class MyNorm(tn.Op):
    def forward(self, x, gamma):
        self.gamma, self.squashed = gamma, np.tanh(x / 4)
        return gamma * self.squashed

    def backward(self, dy):
        return dy * self.gamma * (1 - self.squashed**2) / 4, (dy * self.squashed).sum(0)


# %% tags=["also"]
class MyNorm(tn.Op):
    def forward(self, x, gamma):
        self.top = np.abs(x).max(1, keepdims=True)
        self.x, self.gamma = x, gamma
        return gamma * x / self.top

    def backward(self, dy):
        dtop = -(dy * self.gamma * self.x).sum(1, keepdims=True) / self.top**2
        dx = dy * self.gamma / self.top + dtop * np.sign(self.x) * (np.abs(self.x) == self.top)
        return dx, (dy * self.x / self.top).sum(0)


# %% tags=["also"]
class MyNorm(tn.Op):
    def forward(self, x, gamma):
        centered = x - x.mean(1, keepdims=True)
        self.m = abs(centered).mean(1, keepdims=True) + 1e-6
        self.z, self.gamma = centered / self.m, gamma
        return self.z * gamma

    def backward(self, dy):
        dz = dy * self.gamma
        dc = (dz - np.sign(self.z) * (dz * self.z).mean(1, keepdims=True)) / self.m
        return dc - dc.mean(1, keepdims=True), (dy * self.z).sum(0)


# %% tags=["wrong"]
# says: depends on the other rows
class MyNorm(MyNorm):
    def forward(self, x, gamma):
        return gamma * x / np.abs(x).max(0)


# %% tags=["wrong"]
# says: multiple of RMSNorm
class MyNorm(MyNorm):
    def forward(self, x, gamma):
        return gamma * x / np.linalg.norm(x, axis=1, keepdims=True)


# %% tags=["wrong"]
# says: times as large
class MyNorm(MyNorm):
    def forward(self, x, gamma):
        return gamma * x / np.sqrt(np.abs(x).mean(1, keepdims=True))


# %% tags=["wrong"]
# says: path
class MyNorm(MyNorm):
    def backward(self, dy):
        return dy * self.gamma / self.r, np.sum(dy * self.x_hat, axis=0)


# %% tags=["check", "main", "hide-input"]
# Tries your norm's four properties; run it, no need to read it.
def is_a_new_norm(rows=6, n=16):
    def norm(x, gamma=1.0):
        with np.errstate(all="ignore"):
            y = MyNorm().forward(x.copy(), np.ones(n) * gamma)
        assert np.shape(y) == x.shape, "forward must return an array with the shape of x."
        assert np.isfinite(y).all(), (
            f"forward gives inf or NaN, for an x from {x.min():.0f} to {x.max():.0f}."
        )
        return y

    x = np.random.default_rng(3).normal(2, 8, size=(rows, n))
    y = norm(x)
    assert np.allclose(norm(np.vstack([x[:1], 3 * x[1:] + 1]))[0], y[0]), (
        "A row's output depends on the other rows. Along which axis is your statistic taken?"
    )
    assert not np.allclose(norm(x + 1e-4 * x[::-1]), y, 0, 1e-12), (
        "A small change in x changes nothing in y, so no gradient could pass."
    )
    assert not np.allclose(norm(x, 2.0), y), "gamma has no effect. Let it scale the output."
    growth = np.sqrt(np.mean(norm(100 * x) ** 2) / np.mean(y**2))
    assert 1 / 3 < growth < 3, (
        f"An input 100 times as large makes the output {growth:.2g} times as large.\n"
        "A divisor must grow in step with x. A squashing function must level off sooner."
    )
    for name, known in [
        ("LayerNorm", nn.LayerNorm(n)(x).numpy()),
        ("RMSNorm", nn.RMSNorm(n)(x).numpy()),
        ("the L1 norm", l1_forward(x, 1)),
    ]:
        cosine = np.sum(y * known) / np.linalg.norm(y) / np.linalg.norm(known)
        assert abs(cosine) < 1 - 1e-6, f"That is a multiple of {name}. Change more than its scale."
    op = MyNorm()
    try:
        op.backward(op.forward(x, np.ones(n)) * 0 + 1)
    except NotImplementedError:
        raise AssertionError("Your forward is a new norm. Now write its backward.") from None
    except Exception:  # which the check of the gradients explains
        pass


def check_mine(first, second):
    return check(is_a_new_norm) and check_op(MyNorm, first) and check_op(MyNorm, second)


check_mine(*cases)

# %% [markdown]
r"""
## Is it better?

Your tape runs any op, so one line makes yours a layer of the language model. We give it the same short run as LayerNorm and RMSNorm.
"""

# %%
spare = L1Norm if check_l1(*cases) else tn.write_backward(l1_forward, cases[0]).op
op = MyNorm if check_mine(*cases) else spare
print("Using your MyNorm." if op is MyNorm else "Until exercise 3 passes, the L1 norm stands in.")


def my_norm(width):
    return lib.Layer(op, np.ones(width))


some = held_out[::4]
norms = {"LayerNorm": lib.layer_norm, "RMSNorm": lib.rms_norm, "yours": my_norm}
scores = {name: [short_run(norm)[0].score(some)] for name, norm in norms.items()}
for name, (first,) in scores.items():
    print(f"{name:10} held-out loss {first:.3f}")

# %% [markdown]
r"""
One of them is lowest, and it is tempting to stop here. But each run began from random weights, and met random batches. Its **seed** settled those.

**Predict.** If LayerNorm runs again from another seed, will its loss move by less than the gap between it and RMSNorm, or by more? We add `l2_norm` too, which has no $\gamma$, and makes each row much smaller than the others do.
"""

# %%
norms["L2"], scores["L2"] = lib.l2_norm, []
for name, runs in scores.items():
    runs += [short_run(norms[name], seed)[0].score(some) for seed in range(len(runs), 4)]
    print(f"{name:10}", *(f"{loss:.3f}" for loss in runs), sep="  ")

# %% tags=["claim"]
assert np.ptp(scores["LayerNorm"]) > 1.5 * abs(scores["LayerNorm"][0] - scores["RMSNorm"][0])

# %% [markdown]
r"""
### Exercise 4: how large a gap can luck make?

`a` and `b` hold two norms' losses, one for each of $n$ seeds. Runs that share a seed share much of their luck, so compare them seed by seed. The $n$ differences are independent, and scatter with some variance $s^2$.

Their mean is the gap between the norms, and it is uncertain too. Derive its standard deviation, which is called the **standard error**. Estimate $s^2$ with `ddof=1`, which divides by $n - 1$.

<details><summary>Hint</summary>

When independent numbers are added, their variances add, as in lesson 4. What does dividing that sum by $n$ do to its variance?

</details>
"""


# %%
def standard_error(a, b):
    ### BEGIN SOLUTION
    return np.sqrt(np.var(a - b, ddof=1) / len(a))  # the sum has variance n s², and the mean s² / n
    ### END SOLUTION


# %% tags=["also"]
def standard_error(a, b):
    d = b - a
    return (np.sum((d - d.mean()) ** 2) / (d.size * (d.size - 1))) ** 0.5


# %% tags=["wrong"]
# says: one seed's difference
def standard_error(a, b):
    return np.std(a - b, ddof=1)


# %% tags=["wrong"]
# says: seed by seed
def standard_error(a, b):
    return np.sqrt((a.var(ddof=1) + b.var(ddof=1)) / len(a))


# %% tags=["check", "hide-input"]
# Holds your formula against the jackknife, another route to it; run it, no need to read it.
def jackknife(a, b):
    """From how far the gap moves when one seed is left out."""
    gaps = [np.delete(a, i).mean() - np.delete(b, i).mean() for i in range(len(a))]
    return np.sqrt((len(a) - 1) * np.var(gaps))


def check_error(sizes=(3, 4, 9)):
    def times(factor):
        return lambda a, b: jackknife(a, b) * factor(len(a))

    mistakes = {
        "That is the scatter of one seed's difference. A mean scatters less.": times(np.sqrt),
        "That is too small. Is it the variance or its root that n divides?": times(
            lambda n: n**-0.5
        ),
        "Your variance divides by n. Use ddof=1.": times(lambda n: (1 - 1 / n) ** 0.5),
        "That is the gap's variance, and not yet its root.": lambda a, b: jackknife(a, b) ** 2,
        "That takes a and b for independent. Subtract them first, seed by seed.": lambda a, b: (
            np.hypot(jackknife(a, 0 * a), jackknife(b, 0 * b))
        ),
    }
    trials = [tuple(np.random.default_rng(n).normal(2, 0.3, (2, n))) for n in sizes]
    hint = "Find the variance of the differences, and then that of their mean."
    return check_function(
        standard_error, jackknife, trials, mistakes=mistakes, hint=hint, without=["jackknife"]
    )


check_error()

# %%
error_of = own(standard_error, check_error(), jackknife)
baseline, ratios = np.array(scores["LayerNorm"]), {}
for name in ("RMSNorm", "yours", "L2"):
    gap = np.mean(scores[name]) - baseline.mean()
    ratios[name] = abs(gap) / error_of(np.array(scores[name]), baseline)
    print(f"{name:8} minus LayerNorm: {gap:+.3f}, which is {ratios[name]:4.1f} standard errors")

# %% tags=["claim"]
assert ratios["RMSNorm"] < 3.2 and ratios["L2"] > 8 and np.mean(scores["L2"]) > baseline.mean()
twins = np.random.default_rng(0).normal(size=(4000, 2, 4))
assert 0.04 < np.mean([abs(np.mean(a - b)) > 3.2 * standard_error(a, b) for a, b in twins]) < 0.06

# %% [markdown]
r"""
With four seeds, two equal norms come out more than 3.2 standard errors apart about one time in twenty. This is the **paired t-test**. A smaller gap, as RMSNorm's usually is here, cannot be told from noise, however clear the first runs looked. L2's is real. Which kind is yours?

Finding no gap does not show that there is none: more seeds can bring out a smaller one. A real gap may still be too small to matter. And it holds only for what was tried: one small model, 300 steps and one learning rate.

## A fair trial

A learning rate that suits one norm may ruin another. `toy.compare` does the whole trial for any model of tinynorm's: it checks your gradient, tries several rates, shows each norm at its best, and says which gaps may be luck. It needs your op as a module.
"""


# %%
class Yours(nn.Module):
    def __init__(self, width):
        self.gamma = nn.Parameter(tn.ones(width))

    def forward(self, x):
        rows = x.reshape(-1, x.shape[-1])  # a transformer's x has a third axis
        return tn.apply(op, rows, self.gamma).reshape(x.shape)


def build(norm):
    return toy.MLP(norm, depth=3, width=32)


recipe = {"optimizer": optim.SGD, "lr": [0.1, 0.3], "epochs": 6, "progress": False}
comparison = toy.compare(build, ["layer", "rms", Yours], *toy.digits(), seeds=3, **recipe)
print(comparison)
comparison.plot()

# %% [markdown]
r"""
To try it in a transformer, save `MyNorm`, `op = MyNorm` and `Yours` in `mine.py`, under their imports, and run this in a terminal on your own machine:

```sh
tinynorm train transformer --norm layer,rms,mine.py:Yours --seeds 3
```

## Your next norm

1. **Say what it should hold steady,** and which entries share a statistic.
2. **Write the forward pass,** with a name for each value.
3. **Derive the backward pass,** or have `tn.write_backward` do it. Its `.torch_source` is ready for PyTorch.
4. **Check it** with `tn.gradcheck`. If it fails, `tn.diagnose` says why.
5. **Compare it** with the usual norms over several seeds, each at its best learning rate.

That is the end of the core. You began with three lines and the chain rule, and you leave with `my_library.py`. The electives go further: into attention, images, low precision and real language models.

**Papers.** Yoshua Bengio and others (2003), [A Neural Probabilistic Language Model](https://www.jmlr.org/papers/v3/bengio03a.html), predict the next word from the embeddings of a few before it. Elad Hoffer and others (2018), [Norm matters](https://arxiv.org/abs/1803.01814), measure a size by absolute values. Xavier Bouthillier and others (2021), [Accounting for Variance in Machine Learning Benchmarks](https://arxiv.org/abs/2103.03098), show how much of a gap can be luck.
"""
