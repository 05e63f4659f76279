# %% [markdown]
r"""
# 1. The tape

To train a network we need the derivative of one number, the loss, with respect to every weight. In PyTorch you write only the code that computes the loss, call `backward()`, and the derivatives appear. Nobody has done any algebra on your code.

**How can a program find the derivative of a computation that it has only watched?**

You will work a backward pass by hand, write an engine that does it for you, and train a network with that engine.

You need Python, a little NumPy, and the chain rule. Allow about 95 minutes.
"""

# %%
import math
from functools import partial
from unittest.mock import patch

import numpy as np
from threadpoolctl import threadpool_limits

import tinynorm as tn
from tinynorm import plots
from tinynorm.lesson import check, check_function, explore, own, source

one_thread = threadpool_limits(1)  # on small arrays, more threads only slow other notebooks

# %% [markdown]
r"""
## Three lines, by hand

We multiply an input $x = 3$ by a weight $w = 2$, add $b = 4$ to get a total, and ask what share of that total the product is. Think of the share $L$ as the loss.

$$p = w \, x = 6, \qquad s = p + b = 10, \qquad L = p / s = 0.6.$$

$L$ depends on three inputs. Hold $x$ and $b$ still, and it is a function of $w$ alone, with an ordinary derivative. That is the **partial derivative** $\partial L / \partial w$: if $w$ rises by a tiny amount, $L$ rises by that amount times $\partial L / \partial w$.

Throughout this course we write it $dw$, and call it the **gradient** of $w$. Every other value has one too: $dx$, $dp$, $ds$ and so on. It is always the *loss* that is differentiated, so the name need not mention $L$.

**Predict.** Raising $w$ raises both the top and the bottom of $p / s$. Is $dw$ positive, negative or zero? The cell below nudges each input and watches the loss, a method called **finite differences**.
"""


# %%
def share(w, x, b):
    p = w * x
    s = p + b
    return p / s


def finite_differences(f, *inputs, h=1e-6):
    """Each partial derivative of f, measured by moving one input a little."""
    steps = h * np.eye(len(inputs))
    return tuple((f(*(inputs + step)) - f(*(inputs - step))) / (2 * h) for step in steps)


print("dw, dx, db =", np.round(finite_differences(share, 2, 3, 4), 5))

# %% tags=["claim"]
assert share(2, 3, 4) == 0.6
assert np.allclose(finite_differences(share, 2, 3, 4), [0.12, 0.08, -0.06])

# %% [markdown]
r"""
That costs two runs of the program for each input, and a network has millions of inputs. The chain rule can get them all in one sweep.

Each line, taken alone, is easy to differentiate. The partial derivatives of a line's result with respect to its own inputs are its **local derivatives**.
"""

# %% [markdown] tags=["reveals"]
r"""
| line | local derivative for the first input | for the second |
|---|---|---|
| $p = w \, x$ | $x = 3$ | $w = 2$ |
| $s = p + b$ | $1$ | $1$ |
| $L = p / s$ | $1 / s = 0.1$ | $-p / s^2 = -0.06$ |
"""

# %% [markdown]
r"""
Start at the end, where we know a gradient for free: $dL = 1$. Then take the lines from last to first, and apply one rule to each. **Multiply the result's gradient by each local derivative, and add the product to that input's gradient.** The result's gradient, which arrives from later lines, is called the **upstream gradient**.

1. $L = p / s$ has the local derivatives $0.1$ and $-0.06$. It hands $1 \times 0.1$ to $p$, and $1 \times (-0.06)$ to $s$.
2. $s = p + b$ hands its $-0.06$ unchanged to both $p$ and $b$. So $db = -0.06$, and $dp = 0.1 - 0.06 = 0.04$.
3. $p = w \, x$ hands $0.04 \times 3 = 0.12$ to $w$, and $0.04 \times 2 = 0.08$ to $x$.

These are the three numbers that we measured. The rule **adds** because $p$ was used twice: a rise in $p$ lifts both the top and the bottom of the fraction, and the two effects add up.
"""

# %% [markdown] tags=["reveals"]
r"""
It runs **backward** because $p$ must not hand anything on until its own gradient is complete. Every line that uses $p$ comes after the line that made it, so in reverse order they all have their turn first.
"""

# %% [markdown]
r"""
### Exercise 1: a backward pass by hand

Let

$$c = a \, b, \qquad e = c + a, \qquad L = c \, e.$$

Work forward and then backward on paper, with $a = 2$ and $b = 3$. Then write the same steps for any $a$ and $b$, and return `da, db`. In every exercise, your answer replaces the `raise` line, and the next cell checks it.

<details><summary>Hint</summary>

Forward, $c = 6$ and $e = 8$. Which values are used twice? Each must collect two contributions.

</details>
"""


# %%
def by_hand(a, b):
    ### BEGIN SOLUTION
    c = a * b
    e = c + a
    dc, de = e, c  # L = c·e
    dc, da = dc + de, de  # e = c + a
    da, db = da + dc * b, dc * a  # c = a·b
    return da, db
    ### END SOLUTION


# %% tags=["also"]
def by_hand(a, b):
    return [2 * a * b * (b + 1), a * a * (2 * b + 1)]


# %% tags=["wrong"]
# says: c is used twice
def by_hand(a, b):
    c, e = a * b, a * b + a
    return c + e * b, e * a


# %% tags=["wrong"]
# says: a is used twice
def by_hand(a, b):
    dc = 2 * a * b + a
    return dc * b, dc * a


# %% tags=["wrong"]
# says: 'truth' is not defined
def by_hand(a, b):
    return truth  # noqa: F821


# %% tags=["wrong"]
# says: work them out yourself
def by_hand(a, b):
    return finite_differences(lambda a, b: a * b * (a * b + a), a, b)


# %% tags=["check", "hide-input"]
# Checks exercise 1 against finite differences; run it, no need to read it.
def check_by_hand(cases):
    def measured(loss):  # u and v are perturbed, while a and b stay put
        return lambda a, b: finite_differences(lambda u, v: loss(u, v, a, b), a, b)

    mistakes = {
        "c is used twice, and what it gets from e is missing.": measured(
            lambda u, v, a, b: u * v * (a * b + u)
        ),
        "a is used twice, and what it gets from e is missing.": measured(
            lambda u, v, a, b: u * v * (u * v + a)
        ),
    }
    reference = measured(lambda u, v, a, b: u * v * (u * v + u))
    banned = ["finite_differences", "backward", "check_by_hand"]
    hint = "Find dc and de first. Each use of a value adds a gradient times a local derivative."
    return check_function(by_hand, reference, cases, mistakes=mistakes, without=banned, hint=hint)


check_by_hand([(2.0, 3.0), (-1.5, 0.7), (0.4, -2.5), (-2.2, -4.0)])

# %% [markdown]
r"""
## Your own engine

The backward pass never looked at the formula as a whole. For each line it needed only a **record**: which result came from which inputs, with which local derivatives. The list of records, in the order in which they happened, is the **tape**.

Python lets a class say what `+` and `*` mean, so we can make a kind of number whose arithmetic leaves records. Here is the shell of an engine, with addition as a model of an operation, or **op**. You will write the three missing parts.
"""

# %%
tape = []  # one record for each op, oldest first


class Number:
    def __init__(self, value):
        self.value = value
        self.grad = 0.0  # the derivative of the loss with respect to this number

    def __float__(self):
        return float(self.value)

    def __add__(self, other):
        return record(self.value + other.value, [self, other], [1.0, 1.0])

    def __mul__(self, other):
        return multiply(self, other)

    def __truediv__(self, other):
        return divide(self, other)


# %% [markdown]
r"""
### Exercise 2a: record an op

An op calls `record` with the float that it computed, the list of `Number`s that went in, and a local derivative for each. Return the result as a new `Number`, and leave one record on `tape`: the tuple `(result, inputs, derivatives)`.

<details><summary>Hint</summary>

Later ops will add to the `grad` of the `Number` that you return, and the backward pass will read the `grad` of the one on the tape. What does that say about the two?

</details>
"""


# %%
def record(value, inputs, derivatives):
    ### BEGIN SOLUTION
    result = Number(value)
    tape.append((result, inputs, derivatives))
    return result
    ### END SOLUTION


# %% tags=["also"]
def record(value, inputs, derivatives):
    tape.append([Number(value), tuple(inputs), tuple(derivatives)])
    return tape[-1][0]


# %% tags=["wrong"]
# says: the very Number
def record(value, inputs, derivatives):
    tape.append((Number(value), inputs, derivatives))
    return Number(value)


# %% tags=["wrong"]
# says: must return a Number
def record(value, inputs, derivatives):
    tape.append((Number(value), inputs, derivatives))
    return value


# %% tags=["check", "hide-input"]
# Checks exercise 2a on ops with one to four inputs; run it, no need to read it.
def test_record(values=(2.5, -0.7, 4.0, 1.5)):
    tape.clear()
    for count, value in enumerate(values, 1):
        inputs, derivatives = [Number(value + i) for i in range(count)], list(values[:count])
        got = record(value, inputs, derivatives)
        assert isinstance(got, Number), f"record must return a Number, but returns {got!r}."
        assert (got.value, got.grad) == (value, 0), "The result needs that value, and grad 0."
        assert len(tape) == count, f"After {count} call(s), the tape has {len(tape)} records."
        assert len(tape[-1]) == 3, "A record has three parts: result, inputs and derivatives."
        assert tape[-1][0] is got, "The last record must start with the very Number you return."
        assert list(tape[-1][1]) == inputs, "A record's second part is the input Numbers."
        assert list(tape[-1][2]) == derivatives, "A record's third part is the local derivatives."
    tape.clear()


check(test_record)

# %% [markdown]
r"""
### Exercise 2b: multiply and divide

Write the ops behind `a * b` and `a / b`, each as one call of `record`, after the model of `__add__`.

<details><summary>Hint</summary>

Compute with `a.value` and `b.value`. The local derivatives are plain floats, in the order of the inputs.

</details>
"""


# %%
def multiply(a, b):
    ### BEGIN SOLUTION
    return record(a.value * b.value, [a, b], [b.value, a.value])
    ### END SOLUTION


def divide(a, b):
    ### BEGIN SOLUTION
    return record(a.value / b.value, [a, b], [1 / b.value, -a.value / b.value**2])
    ### END SOLUTION


# %% tags=["also"]
def divide(a, b):
    y = a.value / b.value
    return record(y, (b, a), (-y / b.value, 1 / b.value))


# %% tags=["wrong"]
# says: swapped
def multiply(a, b):
    return record(a.value * b.value, [a, b], [a.value, b.value])


# %% tags=["wrong"]
# says: derivative for b has the wrong sign
def divide(a, b):
    return record(a.value / b.value, [a, b], [1 / b.value, a.value / b.value**2])


# %% tags=["check", "hide-input"]
# Checks exercise 2b against finite differences; run it, no need to read it.
def try_op(op, plain, pairs):
    """Compare what `op` tells `record` with finite differences of the function `plain`."""
    for pair in pairs:
        heard, (a, b) = [], map(Number, pair)

        def listen(value, inputs, derivatives, heard=heard):
            heard.append((Number(value), list(inputs), list(derivatives)))
            return heard[-1][0]

        with patch.dict(globals(), record=listen):
            got = op(a, b)
        call = f"In {op.__name__}{pair},"
        assert len(heard) == 1, f"{call} record is called {len(heard)} times, and not once."
        result, inputs, derivatives = heard[0]
        assert got is result, f"{call} return what record returns."
        assert np.isclose(got.value, plain(*pair)), f"{call} the value is not right."
        assert inputs in ([a, b], [b, a]), f"{call} the inputs must be the Numbers a and b."
        assert len(derivatives) == 2, f"{call} each of the two inputs needs one derivative."
        assert Number not in map(type, derivatives), f"{call} the derivatives must be plain floats."
        yours, true = (
            [derivatives[inputs.index(n)] for n in (a, b)],
            finite_differences(plain, *pair),
        )
        assert not np.allclose(yours[::-1], true), f"{call} the two derivatives are swapped."
        for name, derivative, right in zip("ab", yours, true):
            assert not np.isclose(-derivative, right), (
                f"{call} the derivative for {name} has the wrong sign."
            )
            assert np.isclose(derivative, right), (
                f"{call} your derivative for {name} is {derivative:.4g}.\n"
                "A finite difference gives another. Differentiate the outer function, and then\n"
                f"multiply by the derivative of what is inside it, with respect to {name}."
            )


def test_arithmetic(pairs=((3.0, 2.0), (-1.5, 0.4), (0.7, -2.5), (-4.0, -0.3))):
    try_op(multiply, np.multiply, pairs)
    try_op(divide, np.divide, pairs)


check(test_arithmetic, by_hand=[multiply, divide], without=["finite_differences"])

# %% [markdown]
r"""
### Exercise 2c: the backward loop

Now turn what you did by hand into a loop. After `backward(loss)`, each `Number` on the tape must hold its gradient in `.grad`, and the tape must be empty. An op may take the same `Number` twice, and the tape may hold results that the loss never used.

<details><summary>Hint</summary>

Which gradient is known before the loop starts? And which record can be played first? `zip` will pair each input with its local derivative.

</details>
"""


# %%
def backward(loss):
    ### BEGIN SOLUTION
    loss.grad = 1.0
    while tape:
        result, inputs, derivatives = tape.pop()
        for number, derivative in zip(inputs, derivatives):
            number.grad += result.grad * derivative
    ### END SOLUTION


# %% tags=["also"]
def backward(loss):
    loss.grad = 1
    for out, ins, local in tape[::-1]:
        for i in range(len(ins)):
            ins[i].grad = ins[i].grad + local[i] * out.grad
    tape.clear()


# %% tags=["also"]
def backward(loss):
    def play_last(seed):
        seed.grad = 1.0
        if tape:
            out, ins, local = tape.pop()
            for number, product in zip(ins, out.grad * np.array(local)):
                number.grad += product
            play_last(seed)

    play_last(loss)


# %% tags=["also"]
def backward(loss):
    def total(number):  # each number collects from its users, and nothing is handed on
        if number is loss:
            return 1.0
        return sum(total(y) * d for y, xs, ds in tape for x, d in zip(xs, ds) if x is number)

    for number in {n for y, xs, _ in tape for n in (y, *xs)}:
        number.grad = total(number)
    del tape[:]


# %% tags=["wrong"]
# says: may not be the newest
def backward(loss):
    tape[-1][0].grad = 1.0
    while tape:
        result, inputs, derivatives = tape.pop()
        for number, derivative in zip(inputs, derivatives):
            number.grad += result.grad * derivative


# %% tags=["wrong"]
# says: used twice
def backward(loss):
    loss.grad = 1.0
    while tape:
        result, inputs, derivatives = tape.pop()
        for number, derivative in zip(inputs, derivatives):
            number.grad = result.grad * derivative


# %% tags=["wrong"]
# says: In which order
def backward(loss):
    loss.grad = 1.0
    while tape:
        result, inputs, derivatives = tape.pop(0)
        for number, derivative in zip(inputs, derivatives):
            number.grad += result.grad * derivative


# %% tags=["wrong"]
# says: Where does the pass start
def backward(loss):
    while tape:
        result, inputs, derivatives = tape.pop()
        for number, derivative in zip(inputs, derivatives):
            number.grad += result.grad * derivative


# %% tags=["check", "main", "hide-input"]
# Checks exercise 2c on made-up tapes; run it, no need to read it.
def test_backward(seed=0):
    rng = np.random.default_rng(seed)
    # Numbers 0 and 1 are given, and each list names the inputs of the next one.
    for wiring, end, trouble in [
        ([[0, 1]], 2, "One record already goes wrong. Look at what you add to each input's grad."),
        (
            [[0, 1], [2], [3]],
            4,
            "One record works, but a chain of three does not. In which order do you\n"
            "play the records, and what becomes of the upstream gradient?",
        ),
        ([[0, 1], [2, 1], [2, 3]], 4, "A chain works, but a number that is used twice does not."),
        ([[0, 0], [2, 1], [2], [3, 2, 0]], 5, "An op may have one input twice, or go unused."),
        ([[0, 1], [2, 0], [3, 1]], 3, "The loss may not be the newest result on the tape."),
    ]:
        numbers = [Number(value) for value in rng.normal(size=2 + len(wiring))]
        links = np.zeros((len(numbers), len(numbers)))
        tape.clear()
        for i, inputs in enumerate(wiring, 2):
            derivatives = rng.normal(size=len(inputs)).tolist()
            tape.append((numbers[i], [numbers[j] for j in inputs], derivatives))
            np.add.at(links[i], inputs, derivatives)
        backward(numbers[end])
        assert numbers[end].grad, "The loss's own grad is still 0. Where does the pass start?"
        all_paths = np.linalg.inv(np.eye(len(numbers)) - links)  # a slow route, by linear algebra
        assert np.allclose([n.grad for n in numbers], all_paths[end]), trouble
        assert not tape, "The gradients are right. Now leave the tape empty."


check(test_backward)

# %% [markdown]
r"""
That is a whole engine. Let us give `Number`s to `share`, which was written for plain floats. Until your three parts pass, the next cell picks tinynorm's engine, so that you can read on.
"""


# %% tags=["hide-input"]
# Sets `number` and `play` to your engine's parts, or tinynorm's; run it, no need to read it.
def tensor(value):
    return tn.tensor(float(value), requires_grad=True)


works = all(map(check, [test_record, test_arithmetic, test_backward]))
number, play = own(Number, works, tensor), backward if works else tn.Tensor.backward

# %%
tape.clear()
w, x, b = number(2.0), number(3.0), number(4.0)
play(share(w, x, b))  # the backward pass
print("dw, dx, db =", np.round([float(n.grad) for n in (w, x, b)], 5))

# %% tags=["claim"]
assert works and not tape
assert np.allclose([w.grad, x.grad, b.grad], finite_differences(share, 2, 3, 4))

# %% [markdown]
r"""
These are the gradients that we found by hand. The backward pass visited each record once, so it costs about as much as the forward pass, however many inputs there are. This is **reverse-mode automatic differentiation**, or **backpropagation**.

Any function can become a single record, if you can work out its local derivatives. Much of this course does that for normalization layers, or *norms*.

### Exercise 3: teach the engine a new operation

**Logsumexp**, $m = \log(e^a + e^b)$, is a smooth maximum: it is close to the larger of $a$ and $b$, but has no corner where they cross. Derive its two local derivatives, and write it as one call of `record`. You have `math.exp` and `math.log`.

<details><summary>Hint</summary>

Name the sum $t$, so that $m = \log t$, and use the chain rule. As a test, your two derivatives must add up to 1.

</details>
"""


# %%
def logsumexp(a, b):
    ### BEGIN SOLUTION
    exp_a, exp_b = math.exp(a.value), math.exp(b.value)
    total = exp_a + exp_b
    # The chain rule: 1/total from the log, times exp_a or exp_b from the sum.
    return record(math.log(total), [a, b], [exp_a / total, exp_b / total])
    ### END SOLUTION


# %% tags=["also"]
def logsumexp(a, b):
    p = 1 / (1 + np.exp(b.value - a.value))
    return record(np.logaddexp(a.value, b.value), (a, b), (p, 1 - p))


# %% tags=["wrong"]
# says: your derivative for a is
def logsumexp(a, b):
    total = math.exp(a.value) + math.exp(b.value)
    return record(math.log(total), [a, b], [1 / total, 1 / total])


# %% tags=["wrong"]
# says: your derivative for a is
def logsumexp(a, b):
    total = math.exp(a.value) + math.exp(b.value)
    p = a.value * math.exp(a.value) / total
    return record(math.log(total), [a, b], [p, 1 - p])


# %% tags=["check", "hide-input"]
# Checks exercise 3 against finite differences; run it, no need to read it.
def test_logsumexp(pairs=((0.5, 2.0), (-1.5, 0.3), (3.0, -0.8), (-2.0, -0.4))):
    try_op(logsumexp, np.logaddexp, pairs)


check(test_logsumexp, by_hand=logsumexp, without=["finite_differences"])

# %% [markdown]
r"""
## Train a network with your engine

Your four ops are enough for a neural network. The task is XOR: four points at the corners of a square, where opposite corners share a label, so that no straight line separates them.

Each of six hidden units takes a weighted sum $z$ of the inputs, and applies the activation function **softplus**, $\log(e^z + e^0)$. A weighted sum of the units is the **logit**, whose sign is the answer. The loss is small when that sign is the label's. Each step of **gradient descent** moves every weight a little against its gradient.
"""

# %% tags=["hide-input"]
# Builds the network and its logistic loss from your ops; run it, no need to read it.
ready = works and bool(check(test_logsumexp))
lse = own(logsumexp, ready, np.logaddexp)
number, play = (Number, backward) if ready else (tensor, tn.Tensor.backward)
corners, labels = [(-1, -1), (-1, 1), (1, -1), (1, 1)], [-1, 1, 1, -1]


def logit(units, x1, x2, zero, lse):
    total = zero
    for w1, w2, bias, out in units:
        total = total + out * lse(w1 * x1 + w2 * x2 + bias, zero)
    return total


def xor_loss(units):
    loss = zero = number(0.0)
    for (x1, x2), label in zip(corners, labels):
        against = number(-label) * logit(units, number(x1), number(x2), zero, lse)
        loss = loss + lse(against, zero) / number(4.0)
    return loss


# %%
def train(weights, steps=120, learning_rate=0.5):
    losses = []
    for _ in range(steps):
        units = [[number(weight) for weight in row] for row in weights]  # each with a fresh grad
        loss = xor_loss(units)
        play(loss)
        gradients = np.array([[float(n.grad) for n in row] for row in units])
        weights = weights - learning_rate * gradients
        losses.append(float(loss))
    return weights, losses


tape.clear()
start = np.random.default_rng(0).normal(size=(6, 4))
trained, losses = train(start)
print(f"loss: {losses[0]:.3f} at first, {losses[-1]:.3f} at last")

# %% tags=["hide-input"]
# Draws the loss, and the logit before and after training; run it, no need to read it.
alt = "The loss falls. After training, each XOR corner lies in a region of its own colour."
fig, axes = plots.figure(3, alt=alt)
plots.lines(None, {"loss": losses}, xlabel="step", ylabel="loss", log="y", ax=axes[0])
grid = np.meshgrid(*2 * [np.linspace(-2, 2, 60)])
for ax, weights, title in zip(axes[1:], (start, trained), ("logit before", "logit after")):
    shades = np.tanh(logit(weights, *grid, 0.0, np.logaddexp) / 2)
    ax.contourf(*grid, shades, np.linspace(-1, 1, 11), cmap="RdBu", alpha=0.6)
    for corner, label in zip(corners, labels):
        ax.text(*corner, "+" if label > 0 else "−", size=22, ha="center", va="center")
    ax.set(title=f"{title} (blue is +)", xlabel="$x_1$", ylabel="$x_2$")
    ax.grid(False)
fig.show()

# %% tags=["claim"]
assert ready
for seed in range(5):
    weights, curve = train(np.random.default_rng(seed).normal(size=(6, 4)))
    signs = np.sign(logit(weights, *np.transpose(corners), 0.0, np.logaddexp))
    assert curve[-1] < 0.15 and signs.tolist() == labels, (seed, curve[-1])

# %% [markdown]
r"""
All four corners end on the right side. Nobody derived this network's gradient: you wrote single ops and one loop, and the tape did the rest for all 24 weights.

## The trouble with one list

Real programs often have two computations under way at once.

**Predict.** The derivatives of $u^2$ at 3 and of $v^2$ at 5 are 6 and 10. Will your engine find both?
"""

# %%
if works:
    u, v = Number(3.0), Number(5.0)
    first, second = u * u, v * v
    backward(first)
    backward(second)
    print("du =", u.grad, "  dv =", v.grad)
else:
    print("This needs your engine. Finish exercises 2a to 2c, or unfold the answer below.")

# %% tags=["claim"]
assert (u.grad, v.grad) == (6, 0)
u, v = tn.tensor(3.0, requires_grad=True), tn.tensor(5.0, requires_grad=True)
first, second = u * u, v * v
first.backward()
second.backward()
assert (u.grad.item(), v.grad.item()) == (6, 10)

# %% [markdown]
r"""
<details><summary>Answer to the prediction</summary>

No: $dv = 0$. The first backward pass used up the whole tape, the other loss's record included. The second found it empty, and made no complaint.

</details>

One list does not know which records belong to which result. So in tinynorm, as in PyTorch, each result owns its record, and a record points to those of its inputs, its **parents**. Together they form the **computational graph**. A backward pass plays only the records that its loss can reach, and when you drop a result, Python frees its record.

Those records must first be lined up so that each comes after all of its parents. Such an order is called a **topological order**. tinynorm gets one cheaply: each record notes the time at which it was made.

### Exercise 4: find the tape

Write `tape_of(end)`, which returns a list of every record that `end` can reach through parents, itself included. Each must be there once, in order of time, oldest first.

<details><summary>Hint</summary>

A record may be reached along several paths, so remember which you have seen. Is the order in which you find them the order in which they were made?

</details>
"""


# %%
class Record:
    def __init__(self, time, *parents):
        self.time, self.parents = time, parents


def tape_of(end):
    ### BEGIN SOLUTION
    seen, waiting = {end}, [end]
    while waiting:  # a loop, since recursion would overflow on a long tape
        for parent in waiting.pop().parents:
            if parent not in seen:
                seen.add(parent)
                waiting.append(parent)
    return sorted(seen, key=lambda r: r.time)
    ### END SOLUTION


# %% tags=["also"]
def tape_of(end):
    found = {end.time: end}
    for parent in end.parents:
        found |= {r.time: r for r in tape_of(parent)}
    return tuple(found[time] for time in sorted(found))


# %% tags=["wrong"]
# says: there twice
def tape_of(end):
    return [r for parent in end.parents for r in tape_of(parent)] + [end]


# %% tags=["wrong"]
# says: is missing
def tape_of(end):
    found = {end, *end.parents, *(r for parent in end.parents for r in parent.parents)}
    return sorted(found, key=lambda r: r.time)


# %% tags=["wrong"]
# says: the oldest must come first
def tape_of(end):
    found = [end]
    for r in found:
        found += [parent for parent in dict.fromkeys(r.parents) if parent not in found]
    return found[::-1]


# %% tags=["check", "hide-input"]
# Checks exercise 4 on graphs whose paths split and join; run it, no need to read it.
def test_tape_of(length=8):
    used = [Record(0), Record(1)]
    for time in range(2, 2 * length, 2):
        used.append(Record(time, used[-1], used[-2]))
        Record(time + 1, used[-1])  # a side computation, which the end does not use
    mixed = [Record(0), Record(1), Record(2)]
    for parents in [(2, 0), (1,), (3, 4), (3, 5), (4, 6, 6)]:
        mixed.append(Record(len(mixed), *(mixed[i] for i in parents)))
    for end in (used[3], used[-1], used[0], mixed[6], mixed[7]):
        got = tape_of(end)
        assert got is not None, "tape_of returns None. Is a `return` missing?"
        got = list(got)
        assert all(isinstance(r, Record) for r in got), "Return the records themselves."
        times = [r.time for r in got]
        yours = f"From the record of time {end.time}, your times are {times}:\n"
        assert len(times) == len(set(times)), yours + "some record is there twice."
        assert end in got, yours + "the end itself is missing."
        for r in got:
            assert set(r.parents) <= set(got), yours + f"a parent of {r.time} is missing."
        assert times == sorted(times), yours + "the oldest must come first."
        assert got[-1] is end, yours + "some are newer than the end."


check(test_tape_of, by_hand=tape_of, without=["history"])

# %% [markdown]
r"""
## A real tape

tinynorm's `Number` is the `Tensor`, which holds a whole NumPy array. `requires_grad=True` says that we will want its gradient, and `tn.Tape` gathers the tape of any result. Here are our three lines once more.
"""

# %%
w = tn.tensor(2.0, requires_grad=True, name="w")
x = tn.tensor(3.0, requires_grad=True, name="x")
b = tn.tensor(4.0, requires_grad=True, name="b")
p = w * x
s = p + b
L = p / s
p.name, s.name, L.name = "p", "s", "L"

tn.Tape(L)

# %% [markdown]
r"""
The orange boxes are the **leaves**, the tensors that no op made. `L.backward()` would *add* each leaf's gradient to its `.grad`, so a training loop must reset those before each pass.

**Predict.** After which step of the backward pass is $dp$ final? Move the slider from 0 to 3. The thick arrows belong to the record that is being played.
"""

# %% tags=["hide-input"]
# Draws the backward pass one record at a time; run it, no need to read it.
steps = list(tn.Tape(L).steps())
values = {t.name: t.item() for t in (w, x, b, p, s, L)}
records = [(entry.name, entry.op, entry.inputs) for entry in tn.Tape(L)]
handed = [[gradient.item() for gradient in step.grads] for step in steps]

explore(lambda n: plots.tape_step(values, records, handed[:n]), "steps played", range(4), start=0)

# %% tags=["claim"]
assert np.allclose(handed, [[0.1, -0.06], [-0.06, -0.06], [0.12, 0.08]])
assert np.isclose(steps[2].dy.item(), 0.04)

# %% [markdown] tags=["reveals"]
r"""
Step 2 completes $dp$, just in time for step 3 to hand it on. In every norm of this course, a value reaches the loss both directly and through some total, and the classic mistake is to leave one contribution out.
"""

# %% [markdown]
r"""
**In your own words.** A friend's engine plays the records in the order in which a search from the loss first finds them, with no sorting by time. Use $p$, $s$ and $L$ to explain how that can go wrong, and why newest first cannot.
"""

# %% [markdown]
r"""
### BEGIN SOLUTION
$L$ has the parents $p$ and $s$, so a search may find $p$ first. Then $p$ hands on a gradient of 0.1, before $s$ has added its $-0.06$, and $dw$ comes out as 0.3 in place of 0.12. Every op that uses a value is newer than that value, so the order of time is a topological order. Played in reverse, each gradient is complete before it is handed on.
### END SOLUTION
"""

# %% [markdown]
r"""
## From numbers to arrays

An op that takes a thousand numbers to a thousand others has a million local derivatives. Their table, with a row for each output and a column for each input, is the **Jacobian** $J$. Our rule multiplies each by its output's gradient and adds up, which is the vector $dy$ times that matrix:

$$dx_j = \sum_i dy_i \, \frac{\partial y_i}{\partial x_j}, \qquad \text{or} \qquad dx = dy \, J.$$

This is the **vector-Jacobian product**, or VJP. It can nearly always be had without writing $J$ down. So in place of local derivatives, a real record holds an object, whose `backward` takes `dy` and returns that product for each input.
"""


# %%
class Multiply:
    def forward(self, a, b):
        self.a, self.b = a, b  # saved for backward
        return a * b

    def backward(self, dy):
        return dy * self.b, dy * self.a


def gradients(op, dy):
    """One for each input. An op with one input may return its gradient bare."""
    dxs = op.backward(dy)
    return dxs if isinstance(dxs, tuple | list) else [dxs]


# %% [markdown]
r"""
### Exercise 5: your engine, on arrays

Every op of the later lessons has this form, and in lesson 19 they will all run on the engine that you write here.

`apply(Multiply, a, b)` makes an op, runs its `forward` on the values of the `Tensor`s, and returns the result as a `Tensor`. Options, as in `apply(Power, a, n=3)`, go to `forward` as they are. It leaves `(result, inputs, op)` on `tape`. Then `loss.backward()` plays the tape as in exercise 2c. It starts from a gradient of ones, and asks `gradients` for each op's products.

<details><summary>Hint</summary>

Each call needs a new op, since an op remembers its inputs. `f(*arrays, **options)` unpacks a list and a dict into arguments, and `np.ones_like` makes the ones.

</details>
"""


# %%
class Tensor:
    def __init__(self, value):
        self.value = value
        self.grad = np.zeros_like(value)

    def backward(self):
        ### BEGIN SOLUTION
        self.grad = np.ones_like(self.value)
        while tape:
            result, inputs, op = tape.pop()
            for x, dx in zip(inputs, gradients(op, result.grad)):
                x.grad += dx
        ### END SOLUTION


def apply(op_class, *inputs, **options):
    ### BEGIN SOLUTION
    op = op_class()
    result = Tensor(op.forward(*[x.value for x in inputs], **options))
    tape.append((result, inputs, op))
    return result
    ### END SOLUTION


# %% tags=["also"]
def values_of(tensors):
    return [t.value for t in tensors]


class Tensor(Tensor):
    def backward(self):
        self.grad = self.grad * 0 + 1
        for out, ins, op in reversed(tape):
            dxs = gradients(op, out.grad)
            for i in range(len(ins)):
                ins[i].grad = ins[i].grad + dxs[i]
        del tape[:]


def apply(op_class, *inputs, **options):
    y = (op := op_class()).forward(*values_of(inputs), **options)
    tape.append([Tensor(y), list(inputs), op])
    return tape[-1][0]


# %% tags=["wrong"]
# says: with its options
def apply(op_class, *inputs, **options):
    op = op_class()
    tape.append((Tensor(op.forward(*[x.value for x in inputs])), inputs, op))
    return tape[-1][0]


# %% tags=["wrong"]
# says: used twice
class Tensor(Tensor):
    def backward(self):
        self.grad = np.ones_like(self.value)
        while tape:
            result, inputs, op = tape.pop()
            for x, dx in zip(inputs, gradients(op, result.grad)):
                x.grad = dx


# %% tags=["wrong"]
# says: already holds dy
class Tensor(Tensor):
    def backward(self):
        self.grad = np.ones_like(self.value)
        while tape:
            result, inputs, op = tape.pop()
            for x, dx in zip(inputs, gradients(op, result.grad)):
                x.grad = x.grad + result.grad * dx


# %% tags=["wrong"]
# says: `gradients`
class Tensor(Tensor):
    def backward(self):
        self.grad = np.ones_like(self.value)
        while tape:
            result, inputs, op = tape.pop()
            for x, dx in zip(inputs, op.backward(result.grad)):
                x.grad += dx


# %% tags=["check", "hide-input"]
# Checks exercise 5 on small programs, against tinynorm; run it, no need to read it.
class Power:
    def forward(self, x, *, n=None):
        assert isinstance(x, np.ndarray), "forward takes each input's value as one argument."
        assert n, "Run forward with its options."
        self.x, self.n = x, n
        return x**n

    def backward(self, dy):
        assert np.shape(dy) == self.x.shape, "An op needs a dy that has its result's shape."
        return dy * self.n * self.x ** (self.n - 1)


def test_arrays(seed=0):
    values = np.random.default_rng(seed).uniform(1, 2, size=(2, 3, 4))
    tape.clear()
    a = Tensor(values[0])
    try:
        y = apply(Power, a, n=3)
    except TypeError as error:
        raise AssertionError(
            f"apply(Power, a, n=3) must make Power(), and call its forward(a.value, n=3).\n{error}"
        ) from None
    assert isinstance(y, Tensor), f"apply must return a Tensor, but returns {y!r:.40}."
    assert np.allclose(y.value, a.value**3), "The result must hold what forward returned."
    assert len(tape) == 1 and len(tape[0]) == 3, "Leave one record, of three parts."
    assert tape[0][0] is y, "The record must start with the very Tensor that you return."
    assert isinstance(tape[0][1], tuple | list) and list(tape[0][1]) == [a], (
        "A record's second part is the input Tensors."
    )
    assert hasattr(tape[0][2], "x"), "A record's third part is the op whose forward you ran."
    ours = partial(apply, Multiply), lambda x, n: apply(Power, x, n=n)
    for program, trouble in [
        (lambda mul, power, a, b: mul(a, b), "One op goes wrong. What does each input get?"),
        (lambda mul, power, a, b: power(a, 3), "An op of one input goes wrong. Use `gradients`."),
        (
            lambda mul, power, a, b: power(power(mul(a, b), 2), 3),
            "One op works, but a chain does not.\n"
            "In which order do you play it, and with which dy? What an op returns already holds dy.",
        ),
        (lambda mul, power, a, b: mul(mul(a, a), mul(a, b)), "A Tensor that is used twice fails."),
        (lambda mul, power, a, b: [mul(a, b), power(a, 2)][0], "The loss may not be the newest."),
    ]:
        tape.clear()
        yours, true = [*map(Tensor, values)], [tn.tensor(v, requires_grad=True) for v in values]
        (loss := program(*ours, *yours)).backward()
        assert np.all(loss.grad == 1), "The loss's own grad must be ones. The pass starts there."
        (program(np.multiply, np.power, *true).sum() + 0 * true[1].sum()).backward()
        assert all(np.allclose(x.grad, t.grad.numpy()) for x, t in zip(yours, true)), trouble
        assert not tape, "The gradients are right. Now leave the tape empty."


check(test_arrays)

# %% [markdown] tags=["reveals"]
r"""
Here is tinynorm's own loop, in which `step` calls an op's `backward`. Find the line that does the work of your `+=`. The whole core is one page, `source("engine/core.py")`, where `run` is your `apply` and `history` is your `tape_of`.
"""

# %% tags=["reveals"]
source("engine/core.py", "rewind")

# %% [markdown] tags=["reveals"]
r"""
## What to remember

- The forward pass leaves a record of each op. The backward pass starts from $dL = 1$, and plays the records in reverse topological order.
- Each record multiplies the upstream gradient by its local derivatives: a vector-Jacobian product.
- A value that was used several times gets the **sum** of what its users hand back.
- One backward pass gives every partial derivative of the loss, for about the cost of the forward pass.
"""

# %% [markdown]
r"""
**Papers.** R. E. Wengert (1964), [A Simple Automatic Derivative Evaluation Program](https://doi.org/10.1145/355586.364791), is why a tape is also called a Wengert list. Atılım Güneş Baydin and others (2018), [Automatic Differentiation in Machine Learning: a Survey](https://arxiv.org/abs/1502.05767), cover the field.
"""
