# %% [markdown]
r"""
# 17. Low precision

Large models keep their activations in 16 bits, which halves the memory and speeds up the matrix products. Yet open the code of such a model, and you will most likely find that its norm **upcasts**: it converts to a float with more bits for a part of its work.

**What goes wrong with a norm in 16 bits, and how little must be upcast to fix it?**

By the end you will be able to

- work out what a float can hold, and what it will round away;
- write an RMSNorm that survives long rows and huge activations, and a variance that survives a huge mean;
- say why float16 training scales its loss;
- explain why a gain in bfloat16 may never learn, and make it learn.

You need RMSNorm from lesson 9. This lesson uses plain arrays. NumPy has float16 but no bfloat16, so we will round to that ourselves. Allow about 70 minutes.
"""

# %%
from itertools import product

import numpy as np
from threadpoolctl import threadpool_limits

from tinynorm import plots
from tinynorm.lesson import check, check_function, explore, own
from tinynorm.nn import functional as F

one_thread = threadpool_limits(1)  # on small arrays, more threads only slow other notebooks
rng = np.random.default_rng(0)

# %% [markdown]
r"""
## Two ways to spend 16 bits

A float is a sign, a power of two, and a *mantissa* of a fixed number of bits. The exponent's bits buy range, and the mantissa's bits buy precision. float16 favours precision. bfloat16 keeps the range of float32, and pays with its mantissa.

| | exponent bits | mantissa bits | largest |
|---|---|---|---|
| float32 | 8 | 23 | $3.40 \times 10^{38}$ |
| float16 | 5 | 10 | 65,504 |
| bfloat16 | 8 | 7 | $3.39 \times 10^{38}$ |

Take a toy float with 2 mantissa bits. It cuts the interval from each power of two to the next into 4 equal steps:

$$1,\ 1.25,\ 1.5,\ 1.75, \qquad 2,\ 2.5,\ 3,\ 3.5, \qquad 4,\ 5,\ 6,\ 7, \qquad 8,\ \dots$$

Every result is rounded to the nearest of these, so $4 + 0.4$ is 4. A tie goes to the one whose last bit is 0, so $4 + 0.5$ is 4 too. The gap between two neighbours is called an **ulp**, a unit in the last place. An addend below half an ulp is lost altogether, which is called *absorption*.

### Exercise 1: the ulp

Return the distance from a float `x`, which is not 0, to its next neighbour away from zero, in a format with `bits` mantissa bits.

<details><summary>Hint 1</summary>

In the toy float, 5 and 7 have the same ulp. Which power of two begins their interval, how long is it, and how many steps has it?

</details>
<details><summary>Hint 2</summary>

`np.log2` and `np.floor` will find that power. Mind the sign of `x`.

</details>
"""


# %%
def ulp(x, bits):
    ### BEGIN SOLUTION
    start = 2.0 ** np.floor(np.log2(abs(x)))  # the interval from here is as long again
    return start / 2**bits
    ### END SOLUTION


# %% tags=["also"]
def ulp(x, bits):
    return np.ldexp(1.0, np.frexp(x)[1] - 1 - bits)


# %% tags=["wrong"]
# says: stays the same from one power of two to the next
def ulp(x, bits):
    return abs(x) / 2**bits


# %% tags=["wrong"]
# says: begins below
def ulp(x, bits):
    return 2.0 ** (np.ceil(np.log2(abs(x))) - bits)


# %% tags=["check", "hide-input"]
# Checks your ulp against the next bit pattern; run it, no need to read it.
def check_ulp(values=(7.0, -0.375, 300.0, 4.0, 0.15625, -1024.0)):
    def next_pattern(x, bits):
        pattern = np.array([x], np.float32).view(np.uint32) + 2 ** (23 - bits)
        return abs(float(pattern.view(np.float32)[0]) - x)

    mistakes = {
        "The ulp stays the same from one power of two to the next. Yours grows with x.": (
            lambda x, bits: abs(x) / 2**bits
        ),
        "That is the ulp of the next interval. The one that holds x begins below it.": (
            lambda x, bits: 2 * next_pattern(x, bits)
        ),
    }
    cases = [(x, bits) for x in values for bits in (7, 10)]
    banned = ["spacing", "nextafter"]
    return check_function(ulp, next_pattern, cases, mistakes=mistakes, without=banned)


check_ulp()

# %% [markdown] tags=["reveals"]
r"""
<details><summary>The rule</summary>

Between $2^e$ and $2^{e+1}$ the ulp is $2^{e - \text{bits}}$.

</details>
"""

# %% [markdown]
r"""
One rounding is off by at most half an ulp. As a share of the number, that is at worst the *unit roundoff* $u$: 0.4% in bfloat16, 0.05% in float16, and $6 \times 10^{-8}$ in float32.

## Rounding to bfloat16

A bfloat16 is the upper 16 bits of a float32. Clearing the lower 16 would round toward zero, so we first add just under half an ulp, `0x7FFF`. If the last bit that we keep is 1, we add 1 more, which sends a tie to the even neighbour.
"""


# %%
def bfloat16(x):
    x = np.asarray(x, np.float32)
    bits = x.view(np.uint32)
    odd = (bits >> 16) & 1
    rounded = ((bits + 0x7FFF + odd) & 0xFFFF0000).view(np.float32)
    return np.where(np.isnan(x), np.copysign(np.nan, x), rounded)  # adding can spoil a NaN


print(bfloat16([np.pi, 1.003, 1.005, 513, 514, 518]).tolist())

# %% tags=["claim"]
assert bfloat16([np.pi, 1.003, 1.005, 513]).tolist() == [3 + 9 / 64, 1, 1 + 1 / 128, 512]
assert bfloat16([514, 518, -514, -518, 511]).tolist() == [512, 520, -512, -520, 512]  # ties
assert bfloat16([3.39e38, 3.4e38, -np.inf]).tolist() == [255 * 2.0**120, np.inf, -np.inf]
assert np.isnan(bfloat16(np.array([0x7FC00001, 0x7FFFFFFF], np.uint32).view(np.float32))).all()

# %% [markdown]
r"""
Here 514 and 518 are ties. The result is a float32 array of values that bfloat16 can hold. NumPy goes on computing with it in float32, so a sum in bfloat16 must be written `bfloat16(a + b)`.

## A long sum

RMSNorm adds up the squares of a row, and in a large model a row has 4,096 entries or more.

**Predict.** Add 4,096 ones, one after another, and keep the running total, the *accumulator*, in bfloat16. Use your `ulp` to say what the total will be. The slider then adds the squares of a random row, at several scales. Will a smaller scale help?
"""


# %%
def running_sum(a):
    total, totals = 0, np.empty_like(a)
    for i in range(a.shape[-1]):
        totals[..., i] = total = bfloat16(total + a[..., i])
    return totals


print("4,096 ones add up to", running_sum(np.ones(4096))[-1])

# %% tags=["hide-input"]
# Draws the running sum, exact and in bfloat16; run it, no need to read it.
row = rng.normal(size=4096)


def draw(scale):
    squares = bfloat16(bfloat16(scale * row) ** 2)
    totals = {"exact": np.cumsum(squares.astype(float)), "bfloat16": running_sum(squares)}
    return plots.lines(None, totals, xlabel="entries added", ylabel="running sum of squares")


explore(draw, "scale of the row", [0.01, 0.1, 1, 10, 100], start=1)

# %% tags=["claim"]
assert running_sum(np.ones(4096))[-1] == 256
for scale in (0.01, 0.1, 1, 10, 100):
    squares = bfloat16(bfloat16(scale * row) ** 2)
    assert running_sum(squares)[-1] < 0.75 * squares.astype(float).sum()

# %% [markdown] tags=["reveals"]
r"""
<details><summary>Why</summary>

At 256 the ulp is 2. The next total, 257, is a tie, and is rounded back to 256 every time. With random squares the larger ones still count, but ever fewer of them. No scale helps, since the ulp scales with the total.

</details>
"""

# %% [markdown]
r"""
## A large square

float16 has three more mantissa bits, and another weakness. Trained language models have a few *massive activations*, and lesson 15 meets one of about 1,700 in a small model. Here we take 24,000.

**Predict.** That fits in a float16. What does RMSNorm make of a row that holds it?
"""


# %%
def naive_rms_norm(x, eps=1e-6):
    return x / np.sqrt(np.mean(x * x, axis=-1, keepdims=True) + eps)


massive = np.array([24_000, 30, -50, 20], np.float16)
with np.errstate(over="ignore"):
    print("in float16:", naive_rms_norm(massive))
print("in float64:", naive_rms_norm(massive.astype(float)).round(4))

# %% tags=["claim"]
with np.errstate(over="ignore"):
    assert not naive_rms_norm(massive).any() and np.isinf(np.float16(256) ** 2)

# %% [markdown] tags=["reveals"]
r"""
<details><summary>Why</summary>

Even $256^2$ *overflows* to infinity, and a number divided by infinity is 0. There is no NaN to warn us, and the model runs on.

</details>
"""

# %% [markdown]
r"""
### Exercise 2: RMSNorm in mixed precision

Write an RMSNorm over the last axis, without a gain, that survives both a long sum and a large square. `x` has two axes or more, and holds float16 or bfloat16 values. `downcast` is the function that rounds to its format, `np.float16` or `bfloat16`. Return that same format, and in between use what you like. Each output should be as good as one rounding allows.

<details><summary>Hint</summary>

An upcast, such as `a.astype(np.float32)`, loses nothing. Which is the first operation that can go wrong, and which is the last?

</details>
"""


# %%
def mixed_rms_norm(x, downcast, eps=1e-6):
    ### BEGIN SOLUTION
    upcast = x.astype(np.float32)  # before the square
    r = np.sqrt(np.mean(upcast * upcast, axis=-1, keepdims=True) + eps)
    return downcast(upcast / r)  # the only coarse rounding
    ### END SOLUTION


# %% tags=["also"]
def mixed_rms_norm(x, downcast, eps=1e-6):
    return downcast(naive_rms_norm(x.astype(float), eps))


# %% tags=["wrong"]
# says: overflowed
def mixed_rms_norm(x, downcast, eps=1e-6):
    m = np.mean(x * x, axis=-1, keepdims=True, dtype=np.float32)
    return downcast(x / np.sqrt(m + eps))


# %% tags=["wrong"]
# says: format that came in
def mixed_rms_norm(x, downcast, eps=1e-6):
    return naive_rms_norm(x.astype(np.float32), eps)


# %% tags=["wrong"]
# says: only downcast rounds
def mixed_rms_norm(x, downcast, eps=1e-6):
    return naive_rms_norm(x.astype(np.float32), eps).astype(x.dtype)


# %% tags=["wrong"]
# says: more than one rounding
def mixed_rms_norm(x, downcast, eps=1e-6):
    r = np.sqrt(np.mean(x.astype(np.float32) ** 2, axis=-1, keepdims=True) + eps)
    return downcast(x / downcast(r))


# %% tags=["wrong"]
# says: Check axis and eps
def mixed_rms_norm(x, downcast, eps=1e-6):
    upcast = x.astype(np.float32)
    return downcast(upcast / np.sqrt(np.mean(upcast**2, axis=1, keepdims=True) + eps))


# %% tags=["check", "hide-input"]
# Checks your norm against the library's in float64; run it, no need to read it.
def exact_rms_norm(x):
    return F.rms_norm(x.astype(float), x.shape[-1], eps=1e-6).numpy()


def check_mixed(shapes=((5, 700), (2, 3, 2500))):
    kinds = [(np.float16, 10, 3000), (bfloat16, 7, 3), (np.float16, 10, 0.001)]

    def test():
        for shape, (downcast, bits, scale) in product(shapes, kinds):
            x = downcast(np.random.default_rng(shape).normal(0, scale, shape))
            with np.errstate(all="ignore"):
                y = mixed_rms_norm(x.copy(), downcast)
            on = f"On {downcast.__name__} entries of about {scale}, in the shape {shape},"
            assert np.shape(y) == x.shape, "Return an array with the shape of x."
            assert y.dtype == x.dtype, f"{on} you return {y.dtype}, not the format that came in."
            fits = np.array_equal(y, downcast(y), equal_nan=True)
            assert fits, f"{on} you keep too many bits. x.dtype is float32: only downcast rounds."
            y, true = y.astype(float), exact_rms_norm(x)
            assert y.any(), f"{on} every output is 0. Which step may have overflowed?"
            assert np.allclose(y, true, 0.05, 1e-3), f"{on} this is far off. Check axis and eps."
            close = np.allclose(y, true, 0.51 / 2**bits, 1e-7)
            assert close, f"{on} the error is of more than one rounding. Which steps round?"

    return check(test, by_hand=mixed_rms_norm, without=["exact_rms_norm"])


check_mixed()

# %% [markdown]
r"""
Your norm now meets three rivals that round to bfloat16 after every operation. They differ only in how they take the mean of the squares:

- in order, with a bfloat16 accumulator;
- *pairwise*, also in bfloat16: neighbours first, then neighbouring sums, and so on, so that it always adds numbers of like size;
- with a float32 accumulator, rounding once at the end. PyTorch's `mean` does so unasked, so this is what the naive norm becomes when it is written in PyTorch.

We measure the length of the error over the length of the true output, which is found in float64 from *the same inputs*.

**Predict.** Which of the three will be more than 1% off at width 4,096?
"""


# %%
def pairwise(a):
    return a if a.shape[1] == 1 else pairwise(bfloat16(a[:, ::2] + a[:, 1::2]))


def rival_rms_norm(x, add_up):
    mean = bfloat16(add_up(bfloat16(x * x)) / x.shape[1])
    return bfloat16(x / bfloat16(np.sqrt(mean)))


rivals = {
    "bfloat16 accumulator": lambda a: running_sum(a)[:, -1:],
    "bfloat16, pairwise": pairwise,
    "float32 accumulator": lambda a: a.sum(1, keepdims=True),
}

# %% tags=["hide-input"]
# Measures and draws each norm's error, in three batches; run it, no need to read it.
rms_norm = own(mixed_rms_norm, check_mixed(), lambda x, downcast: downcast(exact_rms_norm(x)))


def distance(y, true):
    return np.linalg.norm(y.astype(float) - true) / np.linalg.norm(true)


ways = {name: lambda x, add_up=add_up: rival_rms_norm(x, add_up) for name, add_up in rivals.items()}
ways["mixed precision"] = lambda x: rms_norm(x, bfloat16)
widths, batches = [64, 256, 1024, 4096], bfloat16(rng.normal(size=(3, 16, 4096)))
errors = {
    name: [[100 * distance(f(x[:, :n]), exact_rms_norm(x[:, :n])) for n in widths] for x in batches]
    for name, f in ways.items()
}
for name, runs in errors.items():
    print(f"{name:22}{np.median(runs, axis=0)[-1]:6.2f}% off at width 4,096")
plots.lines(widths, errors, xlabel="width of a row", ylabel="error of the output (%)", log="xy")

# %% tags=["claim"]
in_order, in_pairs, accumulated, mixed = map(np.array, errors.values())
assert in_order[:, 0].max() < 1 and in_order[:, -1].min() > 30
assert in_pairs.max() < 0.5 and mixed.max() < 0.2 and (mixed < in_pairs).all()
assert accumulated.max() < 0.5 and 0.2 < np.median(accumulated[:, -1]) < 0.4
assert np.cumsum(np.ones(4096, np.float16))[-1] == 2048
with np.errstate(over="ignore"):
    assert np.isinf(np.mean(massive * massive, dtype=np.float32))

# %% [markdown] tags=["reveals"]
r"""
<details><summary>Answer to the prediction</summary>

Only the first. Each line is the median of three batches. With a bfloat16 accumulator the error is under 1% at width 64, where a unit test might look, and over 30% at 4,096. The other two stay under 0.5%: the naive norm, written in PyTorch, is about 0.3% off. Mixed precision stays under 0.2%, the cost of storing the output.

</details>

So leaving out the upcast costs little in bfloat16. Two habits really hurt:

- **A 16-bit accumulator,** which rounds after each entry. You get one in a loop or a kernel of your own, and from `np.cumsum` on a float16 array.
- **Squaring in float16.** No accumulator can bring back a square that has overflowed.

One rule avoids both: **store in 16 bits, and upcast before you compute statistics.**
"""

# %% [markdown]
r"""
## Loss scaling

float16 is short of range at the small end too. Its smallest positive number is about $6 \times 10^{-8}$, and anything under half of that *underflows* to 0. Gradients get that small, since a loss that is a mean over a million outputs gives each of them a millionth.

**Loss scaling** multiplies the loss by a large number before the backward pass. That pass is linear in the upstream gradient, so every gradient grows by the same factor. Before the optimizer's step we upcast the gradients, and divide the factor out.

**Predict.** Here is the gradient of a mean squared error over a million outputs, each about 0.01 off. How much of it survives in float16? Can the scale be too large?
"""

# %%
dy = 2 * np.random.default_rng(1).normal(0, 0.01, 1_000_000) / 1_000_000
survived = {}
print(f"{'':10}{'scale':>6}{'zeros':>8}{'infinite':>10}{'error':>9}")
for downcast, power in [(np.float16, 0), (np.float16, 16), (np.float16, 48), (bfloat16, 0)]:
    with np.errstate(over="ignore"):
        stored = downcast(2.0**power * dy)
    unscaled = stored.astype(np.float32) / 2.0**power
    zeros, infinite, off = np.mean(unscaled == 0), np.isinf(unscaled).mean(), distance(unscaled, dy)
    survived[downcast, power] = zeros, infinite, off
    print(f"{downcast.__name__:10}{f'2^{power}':>6}{zeros:8.0%}{infinite:10.0%}{off:9.2%}")

# %% tags=["claim"]
plain, scaled, too_far, brain = survived.values()
assert plain[0] > 0.8 and plain[2] > 0.5 and scaled[1] == 0 and scaled[2] < 0.001
assert too_far[1] > 0.5 and brain[0] == 0 and brain[2] < 0.004
assert 5.9e-8 < float(np.finfo(np.float16).smallest_subnormal) < 6e-8

# %% [markdown]
r"""
<details><summary>Answer to the prediction</summary>

Unscaled, over 80% of the entries become 0. With a scale of $2^{16}$ the gradient is less than 0.1% off, and with $2^{48}$ most of it overflows. So PyTorch's `GradScaler` searches as it trains. It starts at $2^{16}$, skips the step and halves the scale when a gradient is not finite, and doubles the scale after 2,000 good steps in a row. bfloat16 needs no scale here.

</details>

## When float32 is not enough

LayerNorm and BatchNorm need a variance, which takes two passes over the data: one for the mean $\mu$, and one for the deviations. It is tempting to take one, with

$$v = \operatorname{mean}(x^2) - \mu^2.$$

**Predict.** Here the standard deviation $\sigma$ is 1, and we raise the mean. How many digits of $v$ does each tenfold rise cost, in one pass and in two?
"""

# %%
formulas = {
    "one pass": lambda x: (x * x).mean(0) - x.mean(0) ** 2,
    "two passes": lambda x: ((x - x.mean(0)) ** 2).mean(0),
}

# %% tags=["hide-input"]
# Draws each formula's error in float32, as the mean rises; run it, no need to read it.
noise, means = rng.normal(size=(3, 256, 32)), 10.0 ** np.arange(0, 4.1, 0.5)
shifted = [[(z + mean).astype(np.float32) for mean in means] for z in noise]
curves = {
    name: [[distance(f(x), x.astype(float).var(0)) for x in run] for run in shifted]
    for name, f in formulas.items()
}
plots.lines(means, curves, xlabel="mean / std", ylabel="relative error of v in float32", log="xy")

# %% tags=["claim"]
one, two = (np.median(runs, axis=0) for runs in curves.values())
assert 30 < one[4] / one[2] < 300 and one[-1] > 1 and two[:5].max() < 1e-6 and two[-1] < 1e-4
assert one[0] < 1e-5 and formulas["one pass"](shifted[0][-1]).min() < 0

# %% [markdown]
r"""
<details><summary>Answer to the prediction</summary>

One pass rounds numbers of size $\mu^2$ to find one of size $\sigma^2$. That is *catastrophic cancellation*, and its error grows as $(\mu / \sigma)^2$ times the unit roundoff $u$: two digits for each tenfold rise. At the right some variances are negative, and their roots would be NaN. Two passes subtract first, and lose next to nothing until the mean itself is too coarse. At a ratio near 1 both are fine, which is why the one-pass formula survives.

</details>

### Exercise 3: one pass, done well

A kernel would still like to read its data only once. There is a safe way: find each piece's count, mean and (biased) variance, and merge them. Derive `merge`, which returns the mean and the variance of two pieces together. A piece may be a single number, and the result must stay accurate when the means are huge.

<details><summary>Hint 1</summary>

The pieces $(0, 2)$ and $(4, 10)$ have variances 1 and 9, but together they have 14. The rest comes from the distance between their means.

</details>
<details><summary>Hint 2</summary>

For a piece $a$, write $x - \mu = (x - \mu_a) + (\mu_a - \mu)$, square it, and take the mean over the piece. What becomes of the cross term?

</details>
"""


# %%
def merge(n_a, mean_a, var_a, n_b, mean_b, var_b):
    ### BEGIN SOLUTION
    n = n_a + n_b
    mean = (n_a * mean_a + n_b * mean_b) / n
    # About the common mean, a piece has its own variance plus its mean's squared distance.
    squares = n_a * (var_a + (mean_a - mean) ** 2) + n_b * (var_b + (mean_b - mean) ** 2)
    return mean, squares / n
    ### END SOLUTION


# %% tags=["also"]
def merge(n_a, mean_a, var_a, n_b, mean_b, var_b):
    p, delta = n_b / (n_a + n_b), mean_b - mean_a
    return [mean_a + p * delta, (1 - p) * var_a + p * var_b + p * (1 - p) * delta**2]


# %% tags=["wrong"]
# says: distance between the means
def merge(n_a, mean_a, var_a, n_b, mean_b, var_b):
    n = n_a + n_b
    return (n_a * mean_a + n_b * mean_b) / n, (n_a * var_a + n_b * var_b) / n


# %% tags=["wrong"]
# says: not for huge ones
def merge(n_a, mean_a, var_a, n_b, mean_b, var_b):
    n = n_a + n_b
    mean = (n_a * mean_a + n_b * mean_b) / n
    return mean, (n_a * (var_a + mean_a**2) + n_b * (var_b + mean_b**2)) / n - mean**2


# %% tags=["check", "hide-input"]
# Checks your merge against the statistics of the whole; run it, no need to read it.
def check_merge(sizes=((3, 8), (12, 5), (7, 1))):
    def test():
        for shift, advice in [
            (-3, "Have you counted the distance between the means, for both pieces?"),
            (1e9, "It is right for small means, but not for huge ones. What cancels?"),
        ]:
            for n_a, n_b in sizes:
                x = np.random.default_rng(n_a).normal(shift, 2, n_a + n_b)
                a, b = x[:n_a], x[n_a:]
                a += 3
                got = merge(n_a, a.mean(), a.var(), n_b, b.mean(), b.var())
                assert np.shape(got) == (2,), "Return two numbers: the mean, and the variance."
                assert np.isclose(got[0], x.mean()), "The mean is off. The pieces differ in size."
                assert np.isclose(got[1], x.var()), f"The variance is off. {advice}"

    return check(test, by_hand=merge)


check_merge()

# %% [markdown]
r"""
When one of the pieces is a single number, your merge is *Welford's algorithm*.

## A gain in 16 bits

The weights are floats too. A norm's gain $\gamma$ starts at 1, and Adam moves a weight by about its learning rate at each step, say 0.001.

**Predict.** Use your `ulp`. Where is a bfloat16 gain after 100 such steps upward? And a weight that starts at 0?
"""

# %%
weights = bfloat16([1, 0])
for _ in range(100):
    weights = bfloat16(weights + 0.001)
print(weights.astype(float))

# %% tags=["claim"]
assert weights[0] == 1 and abs(float(weights[1]) - 0.1) < 0.01

# %% [markdown] tags=["reveals"]
r"""
<details><summary>Why</summary>

Above 1 the ulp is about 0.008, so each step is absorbed. Near 0 the ulps are tiny, and the steps count. The other weights of a network start near 0, so its loss falls and nothing looks amiss.

</details>
"""

# %% [markdown]
r"""
There are two common remedies for what that run shows. We can store $w$, which starts at 0, and use $\gamma = 1 + w$. Or we can update a float32 *master copy*, and round it for each forward pass. You will build a third, which stores nothing wider than bfloat16.

### Exercise 4: compensated summation

Keep a second array, the compensation term `carry`, which starts at 0 and holds what rounding has so far left out of `gain`. Given a float32 `step` to add, return the new `gain, carry`, both rounded to bfloat16. In between, compute in float32.

<details><summary>Hint 1</summary>

In the toy float, a gain of 4 takes steps of 0.4. After one, it is still 4, and is owed 0.4. What should it be after two, and what is it owed then?

</details>
<details><summary>Hint 2</summary>

What should the new `gain` and `carry` add up to? Find that sum before you round anything.

</details>
"""


# %%
def compensated_step(gain, carry, step):
    ### BEGIN SOLUTION
    ought = gain + carry + step
    gain = bfloat16(ought)
    return gain, bfloat16(ought - gain)
    ### END SOLUTION


# %% tags=["also"]
def compensated_step(gain, carry, step):
    owed = carry + step
    new = bfloat16(gain + owed)
    return [new, bfloat16(owed - (new - gain))]


# %% tags=["wrong"]
# says: never moved
def compensated_step(gain, carry, step):
    new = bfloat16(gain + step)
    return new, bfloat16(gain + step - new)


# %% tags=["wrong"]
# says: what it has paid
def compensated_step(gain, carry, step):
    return bfloat16(gain + step + carry), bfloat16(carry + step)


# %% tags=["wrong"]
# says: Your gain has more bits
def compensated_step(gain, carry, step):
    return gain + step, carry


# %% tags=["wrong"]
# says: Your carry has more bits
def compensated_step(gain, carry, step):
    new = bfloat16(gain + carry + step)
    return new, gain + carry + step - new


# %% tags=["check", "hide-input"]
# Checks that your gains follow 300 small steps; run it, no need to read it.
def check_carry(start=(1.5, -2.5, 0.75, 1.0, 3.0, -1.25)):
    def test():
        steps = np.random.default_rng(4).uniform(0, 1e-3, (300, len(start))).astype(np.float32)
        steps[:, 2::3] *= -1
        gain, carry = bfloat16(start), bfloat16(np.zeros(len(start)))
        for step in steps:
            new = compensated_step(gain, carry, step.copy())
            assert isinstance(new, tuple | list) and len(new) == 2, "Return gain, carry."
            gain, carry = new
            for name, a in [("gain", gain), ("carry", carry)]:
                fits = np.array_equal(a, bfloat16(a), equal_nan=True)
                assert fits, f"Your {name} has more bits than bfloat16 can hold. Round it."
        moved = gain.astype(float) - start
        assert moved.any(), "The gain never moved. Does the old carry reach it before you round?"
        close = np.allclose(moved, steps.sum(0), 0, 0.012)
        assert close, "The gain strays from the sum of its steps. Does carry lose what it has paid?"

    return check(test, by_hand=compensated_step)


check_carry()

# %% [markdown]
r"""
This is also called *Kahan summation*. Now train with it. Your RMSNorm normalizes bfloat16 rows, and 32 gains must learn to give each feature a wanted scale, from 0.3 to 1.9. The loss is the squared error, and the optimizer is Adam at 0.001, whose averages we keep in float32. (Until exercise 4 is right, a master copy stands in for your step.)

**Predict.** Of plain bfloat16 and the three remedies, which will reach the wanted gains? How far will $1 + w$ get?
"""


# %% tags=["hide-input"]
# Trains the gains in four ways, and draws where they end; run it, no need to read it.
def rounded_step(value, carry, step):
    return bfloat16(value + step), carry


def master_step(value, carry, step):
    return value + step, carry


def learn(update, offset, seeds=range(3)):
    inputs = [np.random.default_rng(seed).normal(size=(50, 32, 32)) for seed in seeds]
    rows = np.concatenate([rms_norm(bfloat16(x), bfloat16) for x in inputs], axis=-1)
    goal = np.tile(wanted, len(seeds))  # each gain learns alone, so the seeds run side by side
    value, carry = np.full_like(goal, 1 - offset), np.zeros_like(goal)
    mean = square = np.zeros_like(goal)
    for t in range(1, 3001):
        x_hat, gain = rows[t % 50], offset + bfloat16(value)
        dy = 2 * (gain - goal) * x_hat
        dgain = np.mean(dy * x_hat, axis=0)
        mean, square = 0.9 * mean + 0.1 * dgain, 0.999 * square + 0.001 * dgain**2
        step = -0.001 * mean / (1 - 0.9**t) / (np.sqrt(square / (1 - 0.999**t)) + 1e-8)
        value, carry = update(value, carry, step)
    return gain.reshape(len(seeds), -1)


wanted = np.linspace(0.3, 1.9, 32, dtype=np.float32)
recipes = {
    "bfloat16": (rounded_step, 0),
    "bfloat16, as 1 + w": (rounded_step, 1),
    "float32 master copy": (master_step, 0),
    "bfloat16, with a carry": (own(compensated_step, check_carry(), master_step), 0),
}
gains = {name: learn(*recipe) for name, recipe in recipes.items()}
for name, runs in gains.items():
    print(f"{name:24} learned gains from {np.min(runs):.2f} to {np.max(runs):.2f}")
plots.lines(wanted, gains, xlabel="wanted gain", ylabel="gain after 3,000 steps")

# %% tags=["claim"]
stuck, centered, copied, carried = map(np.array, gains.values())
assert (stuck == 1).all() and 0.24 < np.abs(centered - 1).max() < 0.5
assert np.abs(copied - wanted).max() < 0.03 and np.abs(carried - wanted).max() < 0.03

# %% [markdown] tags=["reveals"]
r"""
<details><summary>What the run shows</summary>

In all three seeds, no plain bfloat16 gain moves at all. As $1 + w$ they move, but only freely as far as $w = \pm 0.25$, where half an ulp is as large as Adam's usual step. They creep a little further, and none reaches $\pm 0.5$. With your carry every gain ends within 0.03 of its goal, as with the master copy, whose line lies under yours. Stored in 16 bits each, a gain and its carry take four bytes, while a master and its rounded copy take six.

</details>
"""

# %% [markdown]
r"""
### A question to answer in words

A model trains in float16, and at some tokens a handwritten RMSNorm returns all zeros. A colleague switches everything, weights and accumulators included, to bfloat16. The zeros vanish, the norm passes its test at width 64, and the loss falls. Why did the zeros vanish? Which two faults may remain, and how would you look for each?
"""

# %% [markdown]
r"""
### BEGIN SOLUTION
A square overflowed in float16, and bfloat16 has the range to hold it. But it has fewer mantissa bits. First, a bfloat16 accumulator may absorb the later terms of a long sum of squares, and make the output too large: compare with float64 on the same inputs, at the model's real width. Second, steps below half an ulp are lost, so gains near 1 may never move while other weights learn: see whether they are still exactly 1. Upcast for the statistics, and use a master copy or a carry.
### END SOLUTION
"""

# %% [markdown] tags=["reveals"]
r"""
## What to remember

- A float's ulp grows with its size, and an addend below half an ulp is lost.
- float16 runs out of range, and bfloat16 out of digits. What hurts a norm is a square in float16, or a 16-bit accumulator. Upcast before the square, and downcast once, at the end.
- Small gradients underflow in float16. Loss scaling lifts them into its range.
- The error of $\operatorname{mean}(x^2) - \mu^2$ grows with the square of mean / std. Subtract first, or merge pieces.
- A bfloat16 gain near 1 ignores small steps. $1 + w$ puts that off, and a master copy or a carry fixes it.
- Test a formula in float64. Test its rounding separately, at the real width, with a tolerance that follows from $u$.
"""

# %% [markdown]
r"""
**Papers.** Paulius Micikevicius and others (2018), [Mixed Precision Training](https://arxiv.org/abs/1710.03740), describe master copies, loss scaling and float32 accumulators. Tony F. Chan, Gene H. Golub and Randall J. LeVeque (1983), *Algorithms for Computing the Sample Variance: Analysis and Recommendations*, The American Statistician 37(3), compare the formulas for the variance, and give the merge of exercise 3.
"""
