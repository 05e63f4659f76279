# %% [markdown]
r"""
# 18. A batch in pieces

In *data parallel* training each device holds a copy of the model and one *shard* of the batch. Each finds its own gradients, and these are added up. For most layers that gives just what one large device would. But BatchNorm ties the samples together, and now they lie on different machines.

**What is the least that the devices must tell each other, for BatchNorm to come out as if the batch were whole?**

By the end you will be able to

- find a batch's statistics without moving a sample;
- derive what must cross between the devices in the backward pass;
- train with your own SyncBatchNorm, where plain BatchNorm fails.

You need BatchNorm's backward pass from lesson 5. You need no second device: our shards are a list of arrays. Allow about 50 minutes.
"""

# %%
import numpy as np
from threadpoolctl import threadpool_limits

import tinynorm as tn
from tinynorm import nn, optim, plots, toy
from tinynorm.lesson import check, explore, own, source
from tinynorm.nn import functional as F

one_thread = threadpool_limits(1)  # on small arrays, more threads only slow other notebooks
rng = np.random.default_rng(0)
EPS = 1e-5

# %% [markdown]
r"""
## Each shard by itself

The batch $(0, 2, 4, 10)$ has the mean 4 and the variance 14, so $\hat x \approx (-1.07, -0.53, 0, 1.60)$. Give $(0, 2)$ to one device and $(4, 10)$ to another. The first finds the mean 1 and the variance 1, and the second 7 and 9. Both return $(-1, 1)$, and the 2 now stands above the 4.

**Predict.** The slider cuts a batch of 32 into shards, each of which uses its own statistics. A sample that is treated as in the whole batch lies on the diagonal. How many shards does it take to lose the diagonal?
"""


# %%
def separately(x):
    """Standardize each shard by itself. x has the shape (shards, samples, channels)."""
    centered = x - x.mean(1, keepdims=True)
    return centered / np.sqrt((centered * centered).mean(1, keepdims=True) + EPS)


# %% tags=["hide-input"]
# Draws each sample in its shard against the whole batch; run it, no need to read it.
batch = rng.normal(size=(1, 32, 1))


def draw(pieces):
    alt = "Each sample standardized in its shard, against the same sample in the whole batch."
    fig, ax = plots.figure(alt=alt)
    ax.axline((0, 0), (1, 1), color="0.7", lw=1)
    ax.plot(separately(batch).ravel(), separately(batch.reshape(pieces, -1, 1)).ravel(), "o")
    ax.set(xlabel="in the whole batch", ylabel="in its shard", xlim=(-3, 3), ylim=(-3, 3))
    return fig


explore(draw, "shards", [1, 2, 4, 8, 16], start=2)

# %% tags=["claim"]
four = np.array([0.0, 2, 4, 10])
assert np.allclose(separately(four[None]), [-1.07, -0.53, 0, 1.60], atol=0.005)
assert np.allclose(separately(four.reshape(2, 2)), [-1, 1], atol=1e-4)

# %% [markdown]
r"""
## Forward, together

Sending every sample to every device would be slow. What devices do well is an *all-reduce*: each hands in a small array, and each gets back the sum of them all. Here is ours.

One rule keeps the pretence honest: **numbers from different shards may meet only in `all_reduce`**, and what a shard hands in must not grow with its samples.
"""


# %%
def all_reduce(messages):
    """The sum of a list with one message from each shard. Every shard may use the result."""
    return sum(messages)


all_reduce([len(shard) for shard in [np.zeros((2, 3)), np.zeros((5, 3))]])  # N, for a start

# %% [markdown]
r"""
### Exercise 1: the statistics of all

`shards` is a list of arrays of shape (samples, channels), and their numbers of samples differ: a shard may hold just one. Return `mu, var`, the whole batch's mean $\mu$ and biased variance $v$, each with one entry a channel.

<details><summary>Hint 1</summary>

Means of unequal shards do not add up to anything useful. Sums do.

</details>
<details><summary>Hint 2</summary>

The variances 1 and 9 do not average to 14. From which mean must a shard measure its deviations? You may call `all_reduce` again once you have it.

</details>
"""


# %%
def sync_statistics(shards):
    ### BEGIN SOLUTION
    n = all_reduce([len(x) for x in shards])
    mu = all_reduce([x.sum(0) for x in shards]) / n
    return mu, all_reduce([((x - mu) ** 2).sum(0) for x in shards]) / n
    ### END SOLUTION


# %% tags=["also"]
def sync_statistics(shards):
    n = sum(map(len, shards))
    mu = sum(len(x) / n * x.mean(0, keepdims=True) for x in shards)
    return [mu, sum(len(x) / n * (x.var(0) + (x.mean(0) - mu) ** 2) for x in shards)]


# %% tags=["wrong"]
# says: each sample count the same
def sync_statistics(shards):
    mu = all_reduce([x.mean(0) for x in shards]) / len(shards)
    return mu, all_reduce([((x - mu) ** 2).mean(0) for x in shards]) / len(shards)


# %% tags=["wrong"]
# says: From which mean
def sync_statistics(shards):
    n = all_reduce([len(x) for x in shards])
    mu = all_reduce([x.sum(0) for x in shards]) / n
    return mu, all_reduce([len(x) * x.var(0) for x in shards]) / n


# %% tags=["wrong"]
# says: concatenate
def sync_statistics(shards):
    return np.concatenate(shards).mean(0), np.concatenate(shards).var(0)


# %% tags=["check", "hide-input"]
# Checks your statistics against the whole batch's; run it, no need to read it.
GATHERING = ["concatenate", "concat", "vstack", "r_"]  # these would move the samples


def check_statistics(cuts=((2, 7), (6,), (1, 3, 8))):
    def test():
        for cut in cuts:
            x = rng.normal(2, 3, (11, 4))
            got = sync_statistics(np.split(x.copy(), cut))
            assert isinstance(got, tuple | list) and len(got) == 2, "Return mu, var."
            mu, var = map(np.ravel, got)
            assert len(mu) == len(var) == 4, "Each needs one entry a channel. Sum over the samples."
            assert np.allclose(mu, x.mean(0)), "mu is off. Does each sample count the same?"
            advice = "var is off. From which mean are the deviations taken, and is the divisor N?"
            assert np.allclose(var, x.var(0)), advice

    return check(test, by_hand=sync_statistics, without=GATHERING)


check_statistics()

# %% [markdown] tags=["reveals"]
r"""
Two all-reduces in a row mean waiting twice. One would do with $\operatorname{mean}(x^2) - \mu^2$, but lesson 17 shows what that costs, and gives a safe way to merge the shards' statistics.
"""

# %% [markdown]
r"""
## Is the forward pass enough?

Now every output is right, and it is tempting to leave the rest to each device's tape. But a tape does not see into other machines. To it, their samples are constants. We can act that out with a stop-gradient on every shard but one, in turn.

**Predict.** Six samples lie in two shards. Where will the Jacobian of this *forward only* version differ from the whole batch's?
"""


# %%
def together(x):
    return separately(x.reshape(1, -1, x.shape[2])).reshape(x.shape)


def forward_only(x):
    constant = tn.stop_gradient(x)
    masks = np.eye(x.shape[0], dtype=np.float32)[:, :, None, None]  # each picks one shard
    return sum(mine * together(mine * x + (1 - mine) * constant) for mine in masks)


# %% tags=["hide-input"]
# Draws the three Jacobians; run it, no need to read it.
six = np.array([0.0, 2, 1, 4, 10, 7]).reshape(2, 3, 1)
versions = {"whole batch": together, "forward only": forward_only, "own statistics": separately}
jacobians = {name: tn.jacobian(f, six).numpy().reshape(6, 6) for name, f in versions.items()}
alt = "Three Jacobians. Only the whole batch's has entries that join one shard to the other."
plots.heatmaps(
    jacobians, alt=alt, xlabel="input sample", ylabel="output sample", label="partial derivative"
)

# %% tags=["claim"]
assert np.allclose(forward_only(six), together(six))
assert not jacobians["forward only"][:3, 3:].any()
assert np.abs(jacobians["whole batch"][:3, 3:]).max() > 0.03

# %% [markdown]
r"""
<details><summary>Answer to the prediction</summary>

The blocks that join the shards are empty. A sample moves the shared $\mu$ and $v$, and so every output on the other device, but no gradient comes back from there. Something must cross in the backward pass too.

</details>

## Backward, together

As before, `dy` is the upstream gradient and $d\hat x = \gamma \, dy$. Each device has the shared $\sigma = \sqrt{v + \epsilon}$, one entry a channel, and its own rows of $\hat x = (x - \mu) / \sigma$ and of $d\hat x$.

### Exercise 2a: what must cross

Two numbers a channel from each shard are enough, however large it is. Find them. Given one shard's rows, return the two arrays that it should hand to `all_reduce`, in either order. Leave out any factor that every device knows already.

<details><summary>Hint 1</summary>

In the computational graph, only two nodes join one shard to another. Write down the gradient of each.

</details>
<details><summary>Hint 2</summary>

Every $\hat x_i$ sends something back to $\mu$, and something to $\sigma$. Write the partial derivatives of $\hat x_i$ with respect to those two in terms of $\hat x_i$ and $\sigma$.

</details>
"""


# %%
def message(dx_hat, x_hat):
    ### BEGIN SOLUTION
    # But for a factor of -1 / sigma, these are this shard's parts of dmu and dsigma.
    return np.sum(dx_hat, axis=0), np.sum(dx_hat * x_hat, axis=0)
    ### END SOLUTION


# %% tags=["also"]
def message(dx_hat, x_hat):
    return np.stack([-0.5 * np.einsum("nc,nc->c", dx_hat, x_hat), -dx_hat.sum(0)])


# %% tags=["wrong"]
# says: shards differ in size
def message(dx_hat, x_hat):
    return dx_hat.mean(0), (dx_hat * x_hat).mean(0)


# %% tags=["wrong"]
# says: gradient of sigma
def message(dx_hat, x_hat):
    return dx_hat.sum(0), x_hat.sum(0)


# %% tags=["check", "hide-input"]
# Checks that your messages are enough, by asking the tape; run it, no need to read it.
def check_message(sizes=(3, 7, 5, 2)):
    def test():
        sent, needed, counts = [], [], np.repeat(sizes, 4)[:, None]
        for n in sizes:
            dx_hat, x = rng.normal(size=(2, n, 4))
            got = message(dx_hat.copy(), x.copy())
            fits = got is not None and [np.size(part) for part in got] == [4, 4]
            assert fits, "Return two arrays, each with one entry a channel."
            mu, sigma = (tn.tensor(np.full(4, v), requires_grad=True) for v in (0.0, 1.0))
            sent.append(np.reshape(got, (2, 4)).T)
            needed.append([d.numpy() for d in tn.grad((x - mu) / sigma, [mu, sigma], dx_hat)])
        sent = np.vstack(sent)

        def gives(numbers, part):
            return np.allclose(numbers @ np.linalg.lstsq(numbers, part, rcond=None)[0], part)

        for name, part in zip(["mu", "sigma"], np.hstack(needed)):
            assert gives(sent, part), (
                "The shards differ in size, so their means cannot simply be added."
                if gives(sent * counts, part)
                else f"From these two, the devices cannot find the gradient of {name}."
            )

    return check(test, by_hand=message)


check_message()

# %% [markdown]
r"""
### Exercise 2b: the synchronized backward pass

Now `dx_hats` and `x_hats` are lists, with one array for each shard. Return the list of the shards' `dx`. There may be any number of shards, of any sizes, and they may still meet only in `all_reduce`. It adds arrays and not tuples, so stack the two parts of your `message`, or send each by itself.

<details><summary>Hint 1</summary>

Take lesson 5's fused formula for `dx`. Which parts of it can a device find alone, and where do your two totals go?

</details>
<details><summary>Hint 2</summary>

$d\mu$ and $d\sigma$ are the same on every device. What are the partial derivatives of $\mu$ and $\sigma$ with respect to one sample, and which samples does their $N$ count?

</details>
"""


# %%
def sync_backward(dx_hats, x_hats, sigma):
    ### BEGIN SOLUTION
    shards = list(zip(dx_hats, x_hats))
    n = all_reduce([len(x_hat) for x_hat in x_hats])
    for_mean = all_reduce([dx_hat.sum(0) for dx_hat in dx_hats]) / n
    for_var = all_reduce([(dx_hat * x_hat).sum(0) for dx_hat, x_hat in shards]) / n
    return [(dx_hat - for_mean - x_hat * for_var) / sigma for dx_hat, x_hat in shards]
    ### END SOLUTION


# %% tags=["also"]
def sync_backward(dx_hats, x_hats, sigma):
    dmu, dsigma = -all_reduce([np.array(message(*s)) for s in zip(dx_hats, x_hats)]) / sigma
    n = sum(map(len, x_hats))
    return tuple(d / sigma + dmu / n + dsigma * h / n for d, h in zip(dx_hats, x_hats))


# %% tags=["wrong"]
# says: right for a single shard
def sync_backward(dx_hats, x_hats, sigma):
    return [(d - d.mean(0) - h * (d * h).mean(0)) / sigma for d, h in zip(dx_hats, x_hats)]


# %% tags=["wrong"]
# says: does N count
def sync_backward(dx_hats, x_hats, sigma):
    a, b = all_reduce([np.array(message(*s)) for s in zip(dx_hats, x_hats)])
    return [(d - (a + h * b) / len(h)) / sigma for d, h in zip(dx_hats, x_hats)]


# %% tags=["wrong"]
# says: three paths
def sync_backward(dx_hats, x_hats, sigma):
    mean = all_reduce([d.sum(0) for d in dx_hats]) / sum(map(len, dx_hats))
    return [(d - mean) / sigma for d in dx_hats]


# %% tags=["check", "hide-input"]
# Checks your dx against the tape's on the whole batch; run it, no need to read it.
def check_backward(cuts=((2, 7), (6,), (1, 3, 8))):
    def test():
        for cut in [(), *cuts]:
            x, dx_hat = rng.normal(0.5, 2, (2, 11, 4))
            leaf = tn.tensor(x, requires_grad=True)
            x_hat = separately(leaf[None])[0]
            true = np.split(tn.grad(x_hat, leaf, dx_hat)[0].numpy(), cut)
            lists = (np.split(np.array(a), cut) for a in (dx_hat, x_hat.numpy()))
            got = sync_backward(*lists, np.sqrt(x.var(0) + EPS))
            fits = got is not None and [np.shape(dx) for dx in got] == [dx.shape for dx in true]
            assert fits, "Return a list with one dx for each shard, in that shard's shape."
            assert all(map(np.allclose, got, true)), (
                "It is right for a single shard, but not for several. "
                "What has to cross, and which samples does N count?"
                if cut
                else "It is off even for a single shard. Look at the three paths, and at sigma."
            )

    return check(test, by_hand=sync_backward, without=GATHERING)


check_backward()

# %% [markdown] tags=["reveals"]
r"""
<details><summary>The worked derivation</summary>

The shards meet only at $\mu$ and $\sigma$. A node that many outputs share gets the sum of what they send back, wherever they lie:

$$d\mu = -\frac{1}{\sigma} \sum_\text{shards} \sum_i d\hat x_i, \qquad d\sigma = -\frac{1}{\sigma} \sum_\text{shards} \sum_i d\hat x_i \, \hat x_i.$$

The inner sums are the message, and the outer ones the all-reduce. So **the backward pass of an all-reduce is another all-reduce.** The rest is local: $dx_i = d\hat x_i / \sigma + (d\mu + \hat x_i \, d\sigma) / N$, where $N$ counts the whole batch.

$d\gamma$ and $d\beta$ need nothing new. Each device finds its share, and these are added up with the other parameters' gradients at the end. The two sums cannot wait for that, since the layer below needs `dx` now.

</details>
"""

# %% [markdown]
r"""
## Train with your SyncBatchNorm

The op below deals a batch out to your two functions. The layer around it, in the folded cell, adds the affine parameters $\gamma$ and $\beta$, and the running statistics, which it averages over the shards if each has its own. Until exercises 1 and 2b are right, the whole batch on the tape stands in for your op.
"""


# %%
class MySync(tn.Op):
    def forward(self, x):  # (shards, samples, channels)
        mu, var = sync_statistics(list(x))
        self.sigma = np.sqrt(np.ravel(var) + EPS)
        self.x_hat = (x - mu) / self.sigma
        return self.x_hat

    def backward(self, dx_hat):
        return np.stack(sync_backward(list(dx_hat), list(self.x_hat), self.sigma))


# %% tags=["hide-input"]
# Builds a layer and a small network around your op; run it, no need to read it.
class ShardedNorm(nn.Module):
    def __init__(self, n, standardize, pieces):
        self.weight, self.bias = nn.Parameter(tn.ones(n)), nn.Parameter(tn.zeros(n))
        self.standardize, self.pieces = standardize, pieces
        self.mean, self.var = np.zeros(n, np.float32), np.ones(n, np.float32)

    def forward(self, x):
        if not self.training:
            return self.weight * (x - self.mean) / np.sqrt(self.var + EPS) + self.bias
        shards = x.reshape(self.pieces, -1, x.shape[1])
        seen = shards.numpy() if self.standardize is separately else x.numpy()[None]
        self.mean += 0.1 * (seen.mean((0, 1)) - self.mean)
        self.var += 0.1 * (seen.var(1, ddof=1).mean(0) - self.var)
        return self.weight * self.standardize(shards).reshape(x.shape) + self.bias


def my_sync(x):
    return tn.apply(MySync, x)


def network(standardize, pieces, seed):
    tn.manual_seed(seed)
    return toy.MLP(lambda n: ShardedNorm(n, standardize, pieces), depth=3, width=64)


synchronized = own(my_sync, check_statistics() and check_backward(), together)
ways = {"own statistics": separately, "forward only": forward_only, "synchronized": synchronized}

# %% [markdown]
r"""
First the gradient. We cut 32 digits into just two shards, and compare the gradient of all the weights with the whole batch's, in three networks.
"""

# %% tags=["hide-input"]
# Compares each version's gradient with the whole batch's; run it, no need to read it.
(images, labels), test = toy.digits()


def gradient(*settings):
    model = network(*settings)
    F.cross_entropy(model(images[:32]), labels[:32]).backward()
    return np.concatenate([p.grad.numpy().ravel() for p in model.parameters()])


whole = np.array([gradient(separately, 1, seed) for seed in range(3)])
off = {}
for name, way in ways.items():
    difference = np.array([gradient(way, 2, seed) for seed in range(3)]) - whole
    off[name] = 100 * np.linalg.norm(difference, axis=1) / np.linalg.norm(whole, axis=1)
    print(f"{name:15} {off[name].min():7.4f} to {off[name].max():7.4f}% off")

# %% [markdown]
r"""
**Predict.** Now we train, always with batches of 32, on three seeds. At how many shards will separate statistics fail? And with two shards, will the held-out error betray the gradient of *forward only*?
"""


# %% tags=["hide-input"]
# Trains each version, and draws its held-out error; run it, no need to read it.
def error(way, pieces, seed):
    model = network(way, pieces, seed)
    optimizer = optim.SGD(model.parameters(), lr=0.2)
    train = images[:1408], labels[:1408]  # 44 full batches
    settings = {"epochs": 4, "schedule": lambda done: 1 - done, "progress": False}
    history = toy.fit(model, train, test, batch_size=32, optimizer=optimizer, seed=seed, **settings)
    return 90.0 if history.diverged else 100 * (1 - history.test_accuracy[-1])


counts = [2, 4, 8, 16]
errors = {
    name: np.array([[error(ways[name], pieces, seed) for pieces in counts] for seed in range(3)])
    for name in ("own statistics", "synchronized")
}
half_done = np.array([error(forward_only, 2, seed) for seed in range(3)])
print(f"{'forward only':15} held-out error (%) with 2 shards:", half_done.round(1))
for name, runs in errors.items():
    print(f"{name:15} median with 2, 4, 8 and 16 shards:", np.median(runs, axis=0).round(1))
plots.lines(counts, errors, xlabel="shards in a batch of 32", ylabel="held-out error (%)", log="y")

# %% tags=["claim"]
apart, joined = errors.values()
assert off["forward only"].min() > 20 and off["synchronized"].max() < 0.01
assert apart[:, 0].max() < 6 and apart[:, -1].min() > 30
assert joined.max() < 6 and np.ptp(joined, axis=1).max() < 1.5 and half_done.max() < 6

# %% [markdown]
r"""
<details><summary>Answer to the prediction</summary>

With 16 samples to a shard, separate statistics do little harm here, and cost no messages. With two to a shard they get more than 30% wrong. Your SyncBatchNorm stays under 6% however the batch is cut, since it computes the same thing but for rounding. So synchronize when shards are small, as with large images.

*Forward only* has a gradient that is more than 20% off, and it too gets under 6% wrong. Training hides the bug. Test a distributed layer by comparing its gradient with the whole batch's.

</details>

### A question to answer in words

With only one device, you can cut a batch into eight *micro-batches*, run forward and backward on each in turn, and add up the gradients before one step. This is *gradient accumulation*. Does it give the whole batch's gradient with LayerNorm? With BatchNorm? Could your two sums fix it, if only one micro-batch may be in memory at a time?
"""

# %% [markdown]
r"""
### BEGIN SOLUTION
With LayerNorm it does, if each loss is weighted by its share of the samples, since no sample affects another. With BatchNorm it does not: each micro-batch is a shard with its own statistics. The sums are no cheap cure. At each norm every shard must wait for the sums of all the others, forward and backward, but the first micro-batch is finished and freed before the second begins. We would have to keep all their activations, or compute them again for each norm.
### END SOLUTION
"""

# %% [markdown]
r"""
## On real processes

MPI is a standard for messages between processes, which it calls *ranks*. In the library's `nn.SyncBatchNorm` each rank holds only its own shard.
"""

# %% [markdown] tags=["reveals"]
r"""
Here is its op, in which `mean_of_all` is a real all-reduce. Find your two sums in `backward`, where `g` is $d\hat x$.
"""

# %% tags=["reveals"]
source("norms/sync.py", "SyncBatchNormalize")

# %% [markdown]
r"""
A browser has no MPI, and nothing here needs it. To try it on your own machine, install tinynorm's `mpi` extra, save this as `shards.py`, and run `mpiexec -n 4 python shards.py` in a terminal. Every rank should report a difference of rounding size.

```python
from mpi4py import MPI

import tinynorm as tn
from tinynorm import nn, toy
from tinynorm.nn import functional as F

world = MPI.COMM_WORLD
(images, labels), _ = toy.digits()


def gradient(norm, rows):
    tn.manual_seed(0)  # the same weights on every rank
    model = toy.MLP(norm, depth=3, width=64)
    loss = F.cross_entropy(model(images[rows]), labels[rows], reduction="sum") / 32
    loss.backward()
    return model[0].weight.grad.numpy()


mine = gradient(nn.SyncBatchNorm, slice(world.rank, 32, world.size))
difference = world.allreduce(mine) - gradient(nn.BatchNorm1d, slice(32))
print(f"rank {world.rank}: largest difference {abs(difference).max():.0e}")
```
"""

# %% [markdown] tags=["reveals"]
r"""
Every rank must reach every all-reduce, or the others wait for it.
"""

# %% [markdown]
r"""
In eval mode nothing crosses, since the running statistics are used. In PyTorch, `DistributedDataParallel` leaves each shard its own statistics unless you call `nn.SyncBatchNorm.convert_sync_batchnorm(model)`.
"""

# %% [markdown] tags=["reveals"]
r"""
## What to remember

- Unless it is synchronized, BatchNorm's batch is the shard, or the micro-batch. Very small ones ruin it.
- Forward, the count and two sums cross, for $\mu$ and $v$. Backward, $\sum d\hat x$ and $\sum d\hat x \, \hat x$ do.
- Right outputs and a falling loss do not show that the gradient is right. Compare with the whole batch's, on uneven shards.
- LayerNorm, RMSNorm and GroupNorm need no messages when a batch is cut up.
"""

# %% [markdown]
r"""
**Papers.** Yuxin Wu and Justin Johnson (2021), [Rethinking "Batch" in BatchNorm](https://arxiv.org/abs/2105.07576), study which samples should share their statistics, and what goes wrong when the choice is careless.
"""
