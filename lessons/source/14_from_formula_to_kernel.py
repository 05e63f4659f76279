# %% [markdown]
r"""
# 14. From formula to kernel

LayerNorm needs fewer than ten additions and multiplications for each number. A processor does billions of those in a second. Yet in a real network the norms take a share of the time that is out of all proportion to their arithmetic.

**If the arithmetic is nearly free, where does the time go?**

By the end you will be able to

- count the bytes that a computation moves, and predict its speed from that;
- turn a derived backward pass into a *kernel*, one loop that does the whole job;
- read a CUDA kernel, and say why each of its barriers is there.

You need lessons 5, 6 and 9. Allow about 70 minutes. Everything runs without Numba and without a GPU. With Numba (the `fast` extra) you see the kernels' speed too.
"""

# %%
import dis
import importlib.util
import re
import timeit
import weakref

import numpy as np
from threadpoolctl import threadpool_limits

import tinynorm as tn
from tinynorm import nn, plots, toy
from tinynorm.lesson import check, check_function, explore, own, source
from tinynorm.nn import functional as F

one_thread = threadpool_limits(1)  # on small arrays, more threads only slow other notebooks
rng = np.random.default_rng(0)
has_numba = importlib.util.find_spec("numba") is not None
print("Numba is installed." if has_numba else "Numba is not installed: its parts will be skipped.")

# %% [markdown]
r"""
## Counting passes

Take `y = x * x + 1`, for an `x` of a million numbers. NumPy does it in two steps. It reads `x` and writes a whole array of squares. Then it reads the squares and writes `y`. Call the reading or writing of one array as large as `x` a **pass**. That made four passes, where two would do: read a number, square it and add 1 while it is in the processor, and write it.

Passes matter because memory is slow. A processor keeps what it has just used in a small, fast store, the *cache*. An array too large for that must be fetched again for every step, and fetching a number takes longer than multiplying it. Such a computation is *memory-bound*.

`tn.decompose` records LayerNorm as a *composite* of single NumPy steps, so its tape lets us count.

**Predict.** LayerNorm must read `x` and write `y`. How many passes does the composite make?
"""

# %%
x = tn.tensor(rng.normal(size=(256, 512)), requires_grad=True, name="x")
weight = tn.tensor(rng.normal(size=512), requires_grad=True, name="weight")
with tn.decompose():
    tape = tn.Tape(F.layer_norm(x, 512, weight))

is_large = {"x": True} | {entry.name: entry.shape == x.shape for entry in tape}
passes = 0
for entry in tape:
    reads = sum(is_large.get(name, False) for name in set(entry.inputs))
    passes += reads + is_large[entry.name]
    print(f"{entry!s:28} {entry.shape!s:11} reads {reads}, writes {is_large[entry.name]:d}")
print("passes:", passes)

# %% tags=["claim"]
assert passes == 10

# %% [markdown]
r"""
The steps on arrays of shape (256, 1) hold the square root and the division, which are the hardest arithmetic here, and they cost next to nothing. The time goes to the plain steps on the large arrays.

Doing several steps in one pass is called **fusing** them. NumPy cannot, because it finishes each step on the whole array before it sees the next. For that we must write the loop ourselves.

### Exercise 1: count the backward pass

The backward pass that we derived is shorter than the composite's, but in NumPy it too goes step by step:

    g = dy * weight
    a = g.mean(-1, keepdims=True)
    b = (g * x_hat).mean(-1, keepdims=True)
    dx = (g - a - x_hat * b) * inv_std

`weight`, `a`, `b` and `inv_std` are small. All the rest are large, and so are the results that get no name, such as `g - a`. Return the number of passes.

<details><summary>Hint 1</summary>

List the steps first: each `*`, `-` and `.mean` is one.

</details>
<details><summary>Hint 2</summary>

For each step, ask how many of its inputs are large, and whether its result is.

</details>
"""


# %%
def backward_passes():
    ### BEGIN SOLUTION
    # g, its mean, g·x̂, its mean, g − a, x̂·b, their difference, and the product with inv_std.
    return 2 + 1 + 3 + 1 + 2 + 2 + 3 + 2
    ### END SOLUTION


# %% tags=["also"]
def backward_passes():
    reads, writes = 10, 6
    return float(reads + writes)


# %% tags=["wrong"]
# says: number of steps
def backward_passes():
    return 8


# %% tags=["wrong"]
# says: only the reads
def backward_passes():
    return 10


# %% tags=["wrong"]
# says: come from `counted`
def backward_passes():
    return counted()


# %% tags=["check", "hide-input"]
# Checks your count against the tape; run it, no need to read it.
def counted(writes=True):
    """The same count as above, from the tape of those four lines."""
    dy, x_hat = (tn.ones(2, 3, requires_grad=True, name=name) for name in ("dy", "x_hat"))
    g = dy * np.ones(3)
    steps = tn.Tape((g - g.mean(1, keepdims=True) - x_hat * (g * x_hat).mean(1, keepdims=True)) * 2)
    large = {"dy", "x_hat"} | {step.name for step in steps if step.shape == (2, 3)}
    return sum(len(large & set(s.inputs)) + (writes and s.name in large) for s in steps)


slips = {
    "That is the number of steps. A step can make several passes.": lambda: 8,
    "That counts only the reads. Writing a large array is a pass too.": lambda: counted(False),
}
check_function(backward_passes, counted, [()], mistakes=slips, without=["counted"])

# %% [markdown]
r"""
## One row at a time

We cannot write any output of a row before we know the row's mean and variance, so we must go over the row more than once. But one row is small. After the first loop it is in the cache, and the later loops fetch nothing. So the plan is to **finish each row before starting the next.**

The backward pass will need $\hat{x}$. We could save that, but it would cost a pass to write, and it would hold memory until then. It is cheaper to save two numbers a row, $\mu$ and $1/\sigma$, and *recompute* $\hat{x}$ from $x$. PyTorch's LayerNorm saves the same two. Here is the forward kernel. It makes two passes: it reads `x`, and writes `y`.
"""


# %%
def forward_kernel(x, weight, y, mean, inv_std):
    rows, n = x.shape
    for r in range(rows):
        total = squares = 0.0
        for i in range(n):
            total += x[r, i]
        mean[r] = total / n
        for i in range(n):
            squares += (x[r, i] - mean[r]) ** 2
        inv_std[r] = 1 / np.sqrt(squares / n + 1e-5)
        for i in range(n):
            y[r, i] = (x[r, i] - mean[r]) * inv_std[r] * weight[i]


# %% [markdown]
r"""
### Exercise 2a: the two means of one row

Look again at the four lines of exercise 1. No entry of `dx` can be written until `a` and `b` are known. Find both for one row, in a single loop over its entries, and return `a, b`. Here `dy` (the upstream gradient), `x` and `weight` are vectors, and `mu` and `inv_std` are numbers. Work on one number at a time, without `sum`, `mean`, `@` or their like.

<details><summary>Hint</summary>

Keep two running totals. Inside the loop, `g` and `x_hat` are single numbers, which never go to memory.

</details>
"""


# %%
def row_means(dy, x, weight, mu, inv_std):
    ### BEGIN SOLUTION
    n, a, b = len(x), 0.0, 0.0
    for i in range(n):
        g, x_hat = dy[i] * weight[i], (x[i] - mu) * inv_std
        a += g
        b += g * x_hat
    return a / n, b / n
    ### END SOLUTION


# %% tags=["also"]
def row_means(dy, x, weight, mu, inv_std):
    totals = [0, 0]
    for upstream, value, gamma in zip(dy, x, weight):
        totals[0] += upstream * gamma / x.size
        totals[1] += upstream * gamma * (value - mu) * inv_std / x.size
    return totals


# %% tags=["wrong"]
# says: sums, where means
def row_means(dy, x, weight, mu, inv_std):
    return dy @ weight, (dy * weight) @ (x - mu) * inv_std


# %% tags=["wrong"]
# says: weight is missing
def row_means(dy, x, weight, mu, inv_std):
    return dy.mean(), (dy * (x - mu) * inv_std).mean()


# %% tags=["wrong"]
# says: come from `@`
def row_means(dy, x, weight, mu, inv_std):
    return dy @ weight / len(x), (dy * weight) @ (x - mu) * inv_std / len(x)


# %% tags=["check", "hide-input"]
# Checks your two means against the tape; run it, no need to read it.
def fitted(dy, x, weight, mu, inv_std):
    """Read a and b off the tape: they say how a loss moves under a shift, and under a stretch."""
    shift, stretch = (tn.tensor(0.0, np.float64, requires_grad=True) for _ in range(2))
    y = ((stretch + 1) * ((x - mu) * inv_std) + shift) * weight
    return tuple(tn.grad(y, [shift, stretch], dy / len(x)))


def in_loops(kernel, outcome):
    """The outcome, unless the kernel leaves its sums to NumPy."""

    def test():
        steps = dis.get_instructions(getattr(kernel, "py_func", kernel))
        assert all(step.argrepr != "@" for step in steps), (
            "The numbers are right, but they come from `@`. Here, write the loop yourself."
        )

    sums = ["sum", "cumsum", "mean", "average", "dot", "vdot", "inner", "matmul", "einsum"]
    return outcome and check(test, by_hand=kernel, without=sums)


def try_row(*sizes):
    rows = [np.random.default_rng(n).normal(size=(3, n)) for n in sizes]
    cases = [(dy, x, weight, x.mean(), 1 / x.std()) for dy, x, weight in rows]
    slips = {
        "Those are sums, where means are needed.": lambda dy, *rest: fitted(dy * len(dy), *rest),
        "The weight is missing.": lambda dy, x, w, *rest: fitted(dy, x, w**0, *rest),
    }
    outcome = check_function(row_means, fitted, cases, mistakes=slips, without=["fitted"])
    return in_loops(row_means, outcome)


try_row(5, 8, 3)

# %% [markdown]
r"""
### Exercise 2b: the whole backward kernel

Now fill in and return `dx, dweight` for all the rows, with two loops a row and no other large array. `mu` and `inv_std` hold one number a row. Write your loop from 2a out again here, and call no function of your own, so that the kernel can be compiled in one piece. Again, do without `sum`, `mean`, `@` or their like.

<details><summary>Hint 1</summary>

The first loop finds `a` and `b`, which start from zero in each row. The second computes `g` and `x_hat` again, and writes `dx[r, i]`.

</details>
<details><summary>Hint 2</summary>

Every row uses `weight[i]`, so every row adds something to `dweight[i]`. What does `weight[i]` multiply in the forward kernel?

</details>
"""


# %%
def backward_kernel(dy, x, weight, mu, inv_std):
    rows, n = x.shape
    dx, dweight = np.empty_like(x), np.zeros_like(weight)
    ### BEGIN SOLUTION
    for r in range(rows):
        a = b = 0.0
        for i in range(n):
            x_hat, g = (x[r, i] - mu[r]) * inv_std[r], dy[r, i] * weight[i]
            a += g
            b += g * x_hat
            dweight[i] += dy[r, i] * x_hat
        a, b = a / n, b / n
        for i in range(n):
            x_hat, g = (x[r, i] - mu[r]) * inv_std[r], dy[r, i] * weight[i]
            dx[r, i] = (g - a - x_hat * b) * inv_std[r]
    return dx, dweight
    ### END SOLUTION


# %% tags=["also"]
def backward_kernel(dy, x, weight, mu, inv_std):
    dx, dweight = np.zeros(x.shape), np.zeros(len(weight))
    for r in range(len(x)):
        dxhat, xhat, first, second = dy[r] * weight, (x[r] - mu[r]) * inv_std[r], 0, 0
        for i in range(len(weight)):
            first, second = first + dxhat[i], second + dxhat[i] * xhat[i]
        for i in range(len(weight)):
            dx[r, i] = inv_std[r] * (dxhat[i] - (first + xhat[i] * second) / len(weight))
            dweight[i] += xhat[i] * dy[r, i]
    return [dx, dweight]


# %% tags=["wrong"]
# says: only the last row
def backward_kernel(dy, x, weight, mu, inv_std):
    dx, dweight = np.empty_like(x), np.zeros_like(weight)
    for r in range(len(x)):
        g, x_hat = dy[r] * weight, (x[r] - mu[r]) * inv_std[r]
        dx[r] = (g - g.mean() - x_hat * (g * x_hat).mean()) * inv_std[r]
        dweight = dy[r] * x_hat
    return dx, dweight


# %% tags=["wrong"]
# says: weight too many
def backward_kernel(dy, x, weight, mu, inv_std):
    g, x_hat = dy * weight, (x - mu[:, None]) * inv_std[:, None]
    dx = g - g.mean(1, keepdims=True) - x_hat * (g * x_hat).mean(1, keepdims=True)
    return dx * inv_std[:, None], (g * x_hat).sum(0)


# %% tags=["wrong"]
# says: come from `from_the_tape`
def backward_kernel(dy, x, weight, mu, inv_std):
    return from_the_tape(dy, x, weight)


# %% tags=["check", "hide-input"]
# Checks your kernel against the tape; run it, no need to read it.
def from_the_tape(dy, x, weight, *saved):
    x, weight = (tn.tensor(a, requires_grad=True) for a in (x, weight))
    with tn.decompose():
        return tuple(tn.grad(F.layer_norm(x, x.shape[1], weight), [x, weight], dy))


def try_kernel(*shapes):
    def last_row(dy, x, weight, *saved):
        return from_the_tape(dy, x, weight)[0], from_the_tape(dy[-1:], x[-1:], weight)[1]

    def weighted(dy, x, weight, *saved):
        dx, dweight = from_the_tape(dy, x, weight)
        return dx, dweight.numpy() * weight

    cases, rng = [], np.random.default_rng(2)
    for shape in shapes:
        dy, x = rng.normal(size=(2, *shape))
        cases.append((dy, x, rng.normal(size=shape[1]), x.mean(1), (x.var(1) + 1e-5) ** -0.5))
    slips = {
        "dx is right, but dweight holds only the last row's part.": last_row,
        "dx is right, but dweight has one factor of weight too many.": weighted,
    }
    banned = ["from_the_tape", "layer_norm"]
    outcome = check_function(backward_kernel, from_the_tape, cases, mistakes=slips, without=banned)
    return in_loops(backward_kernel, outcome)


try_kernel((3, 5), (7, 6), (2, 9))

# %% [markdown]
r"""
An op joins the two kernels to the tape. Until your kernel passes its check, the library's LayerNorm stands in for it.
"""


# %%
class LoopLayerNorm(tn.Op):
    kernels = (forward_kernel, backward_kernel)

    def forward(self, x, weight):
        y, mu, inv_std = np.empty_like(x), np.empty(len(x)), np.empty(len(x))
        self.kernels[0](x, weight, y, mu, inv_std)
        self.saved = x, weight, mu, inv_std
        return y

    def backward(self, dy):
        return tuple(self.kernels[1](dy, *self.saved))


def loops(x, weight):
    return tn.apply(LoopLayerNorm, x, weight)


def numpy_op(x, weight):
    with tn.use_kernels(False):
        return F.layer_norm(x, x.shape[-1], weight)


our_loops = own(loops, try_kernel((3, 5), (7, 6)), numpy_op)

# %% tags=["claim"]
assert our_loops is loops
assert tn.gradcheck(LoopLayerNorm, (rng.normal(size=(3, 6)), rng.normal(size=6)))

# %% [markdown]
r"""
The backward kernel makes three passes (read `dy` and `x`, write `dx`). But Python takes far longer to interpret one line of such a loop than memory takes to deliver a number, so as it stands this is the slowest LayerNorm of the whole course.

[Numba](https://numba.pydata.org) fixes that. `numba.njit` translates a Python function of loops and arrays into machine code the first time it is called. The functions need no change at all.
"""


# %% tags=["hide-input"]
# Defines the timer; run it, no need to read it.
def milliseconds(norm, rows, dtype=np.float64):
    """The best time of a few, for a forward and a backward pass over rows of 512 numbers."""
    x, dy, weight = (tn.randn(*shape, dtype=dtype) for shape in [(rows, 512), (rows, 512), (512,)])
    x.requires_grad = weight.requires_grad = True
    runs = timeit.repeat(lambda: tn.grad(norm(x, weight), [x, weight], dy), number=1, repeat=5)
    return 1000 * min(runs)


# %%
compiled = False
if our_loops is loops:
    print(f"32 rows, interpreted: {milliseconds(loops, 32):7.2f} ms")
if our_loops is loops and has_numba:
    import numba

    try:
        LoopLayerNorm.kernels = numba.njit(forward_kernel), numba.njit(backward_kernel)
        print(f"32 rows, compiled:    {milliseconds(loops, 32):7.2f} ms")
        compiled = True
    except numba.core.errors.NumbaError:
        LoopLayerNorm.kernels = forward_kernel, backward_kernel
        print("Numba cannot compile your kernel. Keep to loops, numbers and arrays.")
if our_loops is not loops:
    print("Solve exercise 2b, and run the cells since then again, to time your kernel.")

# %% [markdown]
r"""
## A fair benchmark

Now we time three LayerNorms: the composite, the library's op with its derived backward pass in NumPy, and the library's kernel. `tn.use_kernels` chooses between the last two. If yours was compiled, it runs too.

A fair benchmark needs equal precision. A float32 number is 4 bytes and a float64 is 8, and the library's op computes in float64 whatever it is given. So we give float64 to all three.

Forward, the composite makes ten passes, and a kernel two. Backward in NumPy, it is your count from exercise 1 against three. Each pass moves 8 bytes a number. We measure the time of forward and backward together, since backward is where the derivation pays.

**Predict.** A kernel moves several times fewer bytes than the NumPy op. Is it faster by that same factor, at every size?
"""


# %% tags=["hide-input"]
# Times each LayerNorm at six sizes, and draws the result; run it, no need to read it.
def composite(x, weight):
    with tn.decompose():
        return F.layer_norm(x, 512, weight)


def kernel(x, weight):
    with tn.use_kernels(True):
        return F.layer_norm(x, 512, weight)


runners = {"composite": composite, "derived, in NumPy": numpy_op} | (
    {"library's kernel": kernel} if has_numba else {}
)
if compiled:
    runners["your kernel"] = loops
sizes = np.array([4, 16, 64, 256, 1024, 4096])
times = {
    name: np.array([milliseconds(run, rows) for rows in sizes]) for name, run in runners.items()
}

alt = "Time for each number, forward and backward, against the rows, for each LayerNorm."
each = {name: 1e6 * time / (512 * sizes) for name, time in times.items()}
plots.lines(
    sizes, each, xlabel="rows of 512 numbers", ylabel="nanoseconds a number", log="xy", alt=alt
).show()
for name, time in times.items():
    few, many = (times["derived, in NumPy"] / time)[[0, -1]]
    print(f"{name:18} speed {few:4.1f} at {sizes[0]} rows, {many:4.1f} at {sizes[-1]} rows")

# %% tags=["claim"]
for run in [*runners.values(), our_loops]:
    for ours, theirs in zip(*(tn.grad(f(x, weight), [x, weight], x * x) for f in (run, numpy_op))):
        assert np.allclose(ours.numpy(), theirs.numpy(), rtol=1e-9, atol=1e-9)

# %% [markdown]
r"""
The printed speeds count the NumPy op as 1. They change with the machine, and with whatever else it is doing. Three effects shape them.

- With few rows, the fixed cost of each call in Python is shared among few numbers. Bytes hardly matter there, and the gain comes from making fewer calls.
- Once the arrays outgrow the cache, every pass goes to memory.
- A large new array may have to be requested from the operating system. That can put a spike into NumPy's curves, even at a middling size.

So counting bytes gives a rough guide, and only for many rows. There the library's kernel has two more advantages: it can share the rows among the processor's cores, and it reuses the memory of old outputs. Yours has neither, and may fall well short of what the bytes promise.

In NumPy, the derived backward pass saves only some of the composite's passes. Its real worth is that it told us *which two sums* a row needs, and that is what made the kernel possible.

A kernel also makes accuracy cheap. The NumPy op must upcast a float32 input to float64 first, which doubles the bytes of every pass. A kernel can keep the entries in float32, and spend float64 only on a few numbers a row.

Here is the library's forward kernel, in which `real` is float32 or float64. `row_moments` gets $\sum d$ and $\sum d^2$ from a single loop, where $d$ is an entry less `high`, a guess at the mean. That is the one-pass variance of lesson 6, and a good guess keeps $d$ small, so that little cancels. `settle` writes the row's statistics into `stats`, and says whether the guess was near enough. The first guess is 0, which mostly is. A float32 cannot hold a large mean exactly, so `rest` carries what is left over. The other norms share this kernel, and `f` says which it is. Each core gets the rows from a `start` to a `stop`.
"""

# %%
source("kernels/numba_loops.py", "rows_forward")

# %% [markdown]
r"""
## The same loop on a GPU

A GPU runs many thousands of **threads** at once, all executing the same function. They come in **blocks**, and the threads of one block share a little fast memory. Our kernel gives each row to one block. Each thread adds up a few entries of the row, and then the block must add up its threads' results.

It does so by a **tree reduction**. In the first round, each thread in the first half adds the value of its partner in the second half. Then the first quarter does the same, and so on, until thread 0 holds the total. Eight threads need three rounds, and 256 need eight. Step through the rounds with the slider.
"""


# %% tags=["hide-input"]
# Draws the rounds of a tree reduction; run it, no need to read it.
def draw(rounds):
    partial = np.arange(1.0, 9)
    history = np.full((4, 8), np.nan)
    history[0] = partial
    for done, half in enumerate([4, 2, 1][:rounds], 1):
        partial[:half] += partial[half : 2 * half]
        history[done, :half] = partial[:half]
    alt = "Eight threads add up the numbers 1 to 8 in three rounds, each with half as many at work."
    return plots.heatmaps({"partial sums": history}, alt=alt, xlabel="thread", ylabel="round")


explore(draw, "rounds done", range(4), start=3)

# %% [markdown]
r"""
There is a catch. Threads do not keep in step: the GPU runs them in whatever order suits it. A thread that starts round 2 before its partner has finished round 1 reads a stale number. A **barrier**, `__syncthreads()` in CUDA, makes every thread of the block wait until all have reached it.

We can act this out. Below, each thread is a Python generator, and `yield` is the barrier: it hands control to the next thread.

**Predict.** Without the barrier, is the sum always wrong?
"""


# %%
def block_sum(values, order, barrier):
    partial = list(values)

    def thread(t):
        for half in (4, 2, 1):
            if t < half:
                partial[t] += partial[t + half]
            if barrier:
                yield

    threads = [thread(t) for t in order]
    for _ in range(3):
        for running in threads:
            next(running, None)  # as far as its next barrier, or to its end
    return partial[0]


sums = {}
for barrier in (True, False):
    sums[barrier] = [
        block_sum(range(1, 9), order, barrier) for order in (range(8), range(7, -1, -1))
    ]
    print(
        f"barrier {barrier!s:5}  threads in order: {sums[barrier][0]}, in reverse: {sums[barrier][1]}"
    )

# %% tags=["claim"]
assert sums == {True: [36, 36], False: [11, 36]}

# %% [markdown] tags=["reveals"]
r"""
<details><summary>Answer to the prediction</summary>

In one order we get 11, and in the other the right answer, 36, by luck. That is what makes this bug, a *race condition*, so unpleasant.

</details>

The library tests its CUDA source in just this way: it runs it on the CPU in both orders, and demands the same result.
"""

# %% [markdown]
r"""
Here is the real thing. `threadIdx.x` is the thread's number within its block, and `blockDim.x` the number of threads. The threads come in **warps** of 32, which can swap numbers without a barrier: `__shfl_xor_sync` hands each thread its partner's `value`. So in `block_sum` each warp adds up as a tree, and only the warps' totals meet in shared memory, between two barriers. Find those, and then the two loops of `moments_in`, which you know from `forward_kernel`. For LayerNorm `across` is 1.
"""

# %% tags=["hide-input"]
# Lists the start of the CUDA source, without its comments on the barriers; just run it.
listing = source("kernels/common.cu")
start = listing.text.partition("\n\n// Of the n entries")[0]
listing.text = re.sub(r"(__syncthreads\(\);) +//.*", r"\1", start)
listing

# %% [markdown]
r"""
**Written question.** The last barrier in `block_sum` comes after the total is complete, and `moments_in` calls `block_sum` several times. Describe an order of the warps that goes wrong without that barrier. Why might a test not notice?
"""

# %% [markdown]
r"""
### BEGIN SOLUTION
The first warp reads the total, runs on into the next call, and writes its new sums into `partial`. A slower warp, still in the first call, reads `partial` only now, and adds up numbers from both calls. Its mean is wrong, and so is the variance to which it contributes. If the warps happen to keep nearly in step, all have read before the first writes, so the test passes.
### END SOLUTION
"""

# %% [markdown]
r"""
CuPy compiles that text when it is first needed, and launches it on a tensor that lives on the GPU. If you have one, the next cell holds the result against the CPU's.
"""

# %%
try:
    on_gpu = kernel(x.to("cuda"), weight.to("cuda")).to("cpu")
    print(f"GPU against CPU, largest difference: {abs(on_gpu - numpy_op(x, weight)).max():.0e}")
except RuntimeError as error:
    if "CuPy" not in str(error):
        raise
    print("No GPU here, so the CUDA kernel was not run.")

# %% [markdown]
r"""
### Exercise 3: softmax in one loop

Softmax needs two statistics of a row: its largest entry $m$, and the sum $s = \sum_j e^{x_j - m}$. The sum seems to need $m$ first, which makes two loops. Yet one loop is enough (the *online softmax*), and it gives the row's logsumexp, $m + \log s$, as well. Write a function that returns $(m, s)$ and looks at each number only once. `numbers` is an iterator, so a second loop over it would find it empty. Do not store the numbers. They may be far from 0, on either side.

<details><summary>Hint 1</summary>

Keep the $m$ and the $s$ of the numbers so far. The only trouble comes when a new number is larger than $m$.

</details>
<details><summary>Hint 2</summary>

Every term of the old sum was measured from the old $m$. Can you correct them all at once, without seeing them again?

</details>
"""


# %%
def softmax_statistics(numbers):
    ### BEGIN SOLUTION
    largest, total = -np.inf, 0.0
    for value in numbers:
        new_largest = max(largest, value)
        # Measure the old sum from the new maximum, and add the new term.
        total = total * np.exp(largest - new_largest) + np.exp(value - new_largest)
        largest = new_largest
    return largest, total
    ### END SOLUTION


# %% tags=["also"]
def softmax_statistics(numbers):
    m, s = next(numbers), 1
    for value in numbers:
        if value > m:
            m, s = value, s * np.exp(m - value) + 1
        else:
            s += np.exp(value - m)
    return [m, s]


# %% tags=["wrong"]
# says: earlier terms
def softmax_statistics(numbers):
    largest, total = -np.inf, 0.0
    for value in numbers:
        largest = max(largest, value)
        total += np.exp(value - largest)
    return largest, total


# %% tags=["wrong"]
# says: all negative
def softmax_statistics(numbers):
    largest, total = 0.0, 0.0
    for value in numbers:
        new = max(largest, value)
        largest, total = new, total * np.exp(largest - new) + np.exp(value - new)
    return largest, total


# %% tags=["wrong"]
# says: stores the numbers
def softmax_statistics(numbers):
    row = np.array(list(numbers))
    return row.max(), np.exp(row - row.max()).sum()


# %% tags=["check", "hide-input"]
# Checks your loop against two loops, on five rows; run it, no need to read it.
def try_softmax(*rows):
    def two_loops(row, least=-np.inf):
        return max(least, *row), np.exp(row - max(least, *row)).sum()

    def stale(row):
        return row.max(), np.exp(row - np.maximum.accumulate(row)).sum()

    class Number(float):
        """A float of which we can tell whether anyone still holds it."""

    def one_at_a_time(row):
        given = []
        for number in map(Number, row):
            given.append(weakref.ref(number))
            held = sum(ref() is not None for ref in given)
            assert held < 8, "That stores the numbers. Keep only what you need of those so far."
            yield number

    slips = {
        "When the maximum changes, what happens to the earlier terms?": stale,
        "These numbers are all negative. Where does your maximum start?": lambda r: two_loops(r, 0),
    }
    return check_function(
        lambda numbers: softmax_statistics(one_at_a_time(numbers)),
        two_loops,
        [(np.array(row),) for row in rows],
        mistakes=slips,
        without=["list", "tuple", "sorted", "fromiter", "append", "tee"],
    )


rows = [998.0, 1000.0, 999.0, 1001.5], [-7.0, -3.5, -4.0], [2.5, -0.5, 2.5], [-900.0, -899.0]
try_softmax(*rows, [0.3, 4.0, -2.0, 4.5, 1.5, -1.0, 4.5, 0.0, 6.0, 2.0])

# %% [markdown]
r"""
## Train with your kernel

A kernel should change the time, and nothing else. We train a small network on handwritten digits twice, from the same initialization: once through your loops, and once through the library's formula in NumPy. Then we repeat that for two more seeds. The network is small enough for interpreted loops too.
"""


# %% tags=["hide-input"]
# Trains both ways from three seeds, and draws ten digits; run it, no need to read it.
class Norm(nn.Module):
    def __init__(self, width, function):
        super().__init__()
        self.weight, self.function = nn.Parameter(np.ones(width, np.float32)), function

    def forward(self, x):
        return self.function(x, self.weight)


def trained(function, seed):
    tn.manual_seed(seed)
    model = toy.MLP(lambda width: Norm(width, function), depth=1, width=24)
    optimizer = tn.optim.Adam(model.parameters(), lr=0.02)
    history = toy.fit(model, train, test, epochs=3, optimizer=optimizer, seed=seed, progress=False)
    return model, history.test_accuracy[-1]


train, test = toy.digits()
scores = []
for seed in range(3):
    (model, ours), (_, theirs) = trained(our_loops, seed), trained(numpy_op, seed)
    scores.append((ours, theirs))
    print(f"seed {seed}: test accuracy {ours:.1%} with the loops, {theirs:.1%} with the formula")

alt = "Ten test digits, each under the label that the network trained with the loops gives it."
fig, axes = plots.figure(10, alt=alt, size=(9, 1.4))
for ax, image, label in zip(axes, test[0], model(tn.tensor(test[0][:10])).numpy().argmax(1)):
    ax.imshow(image.reshape(8, 8), cmap="gray_r")
    ax.set(title=f"reads {label}", xticks=[], yticks=[])
fig.show()

# %% tags=["claim"]
assert all(ours > 0.88 and abs(ours - theirs) < 0.02 for ours, theirs in scores)

# %% [markdown] tags=["reveals"]
r"""
## What to remember

- A norm's time goes to moving numbers, not to arithmetic. Count the passes.
- A kernel finishes one row while it is in the cache: a loop for the sums, and a loop for the entries. The derivation tells you which sums.
- Save a few numbers a row, and recompute $\hat{x}$.
- Compare speeds at equal precision, and hold every kernel against the plain formula.
- On a GPU a block shares a row, and sums it by a tree reduction. A missing barrier may give the right answer on the day that you test it.
"""

# %% [markdown]
r"""
**Papers.** Ivanov and others (2021), [Data Movement Is All You Need](https://arxiv.org/abs/2007.00072), find that moving data is the bottleneck in training transformers, and gain by fusing. Milakov and Gimelshein (2018), [Online normalizer calculation for softmax](https://arxiv.org/abs/1805.02867), is the source of exercise 3.
"""
