"""My library: a tape, ops and norms, and a language model that is made of them.

It needs NumPy alone. `python my_library.py` trains the model, and prints what it writes.
"""

import numpy as np

# ---- The tape ----

tape = []  # one record for each op, oldest first


class Op:
    """`forward` gives a result. `backward` takes its gradient, and gives those of the inputs."""


def gradients(op, dy):
    """One for each input. An op with one input may return its gradient bare."""
    dxs = op.backward(dy)
    return dxs if isinstance(dxs, tuple | list) else [dxs]


# gather: Tensor


# gather: apply


# ---- Two tools ----


# gather: unbroadcast


# gather: numerical_gradient


# ---- The ops of a network ----


# gather: MyLinear


# gather: MyCrossEntropy


class Add(Op):
    def forward(self, a, b):
        self.shapes = a.shape, b.shape
        return a + b

    def backward(self, dy):
        return [unbroadcast(dy, shape) for shape in self.shapes]


class ReLU(Op):
    def forward(self, x):
        self.passes = x > 0
        return x * self.passes

    def backward(self, dy):
        return dy * self.passes


class Embed(Op):
    """Looks up each character's row of the table, and lays a sample's rows end to end."""

    def forward(self, table, *, characters):
        self.table, self.characters = table, characters
        return table[characters].reshape(len(characters), -1)

    def backward(self, dy):
        dtable = np.zeros_like(self.table)  # a row gets the sum over all its uses
        np.add.at(dtable, self.characters, dy.reshape(*self.characters.shape, -1))
        return dtable


# ---- The norms ----


# gather: MyL2


# gather: MyBatchNorm


# gather: MyRMSNorm


# gather: MyLayerNorm


# ---- Layers ----


class Layer:
    """An op, with the weights that it learns."""

    def __init__(self, op_class, *weights):
        self.op_class = op_class
        self.weights = [Tensor(np.array(weight, np.float32)) for weight in weights]

    def __call__(self, *inputs, **options):
        return apply(self.op_class, *inputs, *self.weights, **options)


def linear(inputs, outputs, rng):
    return Layer(MyLinear, rng.normal(0, inputs**-0.5, (outputs, inputs)), np.zeros(outputs))


def l2_norm(width):
    return Layer(MyL2)


def batch_norm(width):
    return Layer(MyBatchNorm, np.ones(width), np.zeros(width))


def rms_norm(width):
    return Layer(MyRMSNorm, np.ones(width))


def layer_norm(width):
    return Layer(MyLayerNorm, np.ones(width), np.zeros(width))


# ---- A language model ----

CONTEXT = 8  # how many characters it reads, to predict the next
EMBEDDING = 12  # how many numbers stand for one character


class LanguageModel:
    """Each block normalizes a stream of `width` numbers, works on it, and adds its result back."""

    def __init__(self, alphabet, norm=layer_norm, width=96, depth=2, seed=0):
        rng, self.alphabet = np.random.default_rng(seed), alphabet
        self.embed = Layer(Embed, rng.normal(size=(len(alphabet), EMBEDDING)))
        self.first = linear(CONTEXT * EMBEDDING, width, rng)
        self.blocks = [
            (norm(width), linear(width, width, rng), linear(width, width, rng))
            for _ in range(depth)
        ]
        self.norm, self.last = norm(width), linear(width, len(alphabet), rng)
        layers = [self.embed, self.first, *sum(self.blocks, ()), self.norm, self.last]
        self.weights = [weight for layer in layers for weight in layer.weights]

    def logits(self, contexts):
        x = self.first(self.embed(characters=contexts))
        for norm, before, after in self.blocks:
            x = apply(Add, x, after(apply(ReLU, before(norm(x)))))
        return self.last(self.norm(x))

    def loss(self, samples):
        """One for each sample, which is a context and then the character that followed it."""
        t = np.eye(len(self.alphabet), dtype=np.float32)[samples[:, -1]]
        return apply(MyCrossEntropy, self.logits(samples[:, :-1]), t=t)

    def score(self, samples):
        """The mean loss, with no backward pass."""
        total = 0.0
        for batch in np.array_split(samples, 1 + len(samples) // 1000):
            total += float(self.loss(batch).value.sum())
            tape.clear()
        return total / len(samples)

    def write(self, start="The ", length=400, temperature=0.7, seed=0):
        """Draw one character after another. A lower temperature favours the likely ones."""
        rng, text = np.random.default_rng(seed), start
        for _ in range(length):
            context = [self.alphabet.index(c) for c in text.rjust(CONTEXT)[-CONTEXT:]]
            logits = self.logits(np.array([context])).value[0].astype(float) / temperature
            tape.clear()
            p = np.exp(logits - logits.max())
            text += self.alphabet[rng.choice(len(p), p=p / p.sum())]
        return text


# ---- Training ----


def help_pages():
    """Some English that comes with Python: its help, less the tables and the code."""
    from pydoc_data.topics import topics

    paragraphs = (" ".join(p.split()) for page in topics.values() for p in page.split("\n\n"))
    prose = (p for p in paragraphs if sum(map(str.isalpha, p)) > 0.7 * len(p))
    return " ".join(dict.fromkeys(prose))  # each once, or held-out text would not be new


def prepare(text):
    """The alphabet, the samples to train on, and those of the last tenth, which are held out."""
    alphabet = "".join(sorted({" ", *text}))
    numbers = np.searchsorted(list(alphabet), list(text))
    parts = np.split(numbers, [len(text) * 9 // 10])
    return alphabet, *(np.lib.stride_tricks.sliding_window_view(p, CONTEXT + 1) for p in parts)


def train(model, samples, steps=3000, batch_size=128, lr=0.01, seed=0):
    """Adam: each weight follows a running mean of its gradient, over that gradient's RMS."""
    rng, losses = np.random.default_rng(seed), []
    means, squares = ([np.zeros_like(w.value) for w in model.weights] for _ in range(2))
    for step in range(1, steps + 1):
        for weight in model.weights:
            weight.grad = np.zeros_like(weight.value)
        loss = model.loss(samples[rng.integers(len(samples), size=batch_size)])
        loss.backward()
        losses.append(float(loss.value.mean()))
        rate = lr * (1 - step / steps)
        for weight, mean, square in zip(model.weights, means, squares):
            mean += 0.1 * (weight.grad - mean)
            square += 0.01 * (weight.grad**2 - square)
            # Both running means began at 0, so at first they are too small by these divisors.
            rms = np.sqrt(square / (1 - 0.99**step))
            weight.value -= rate * mean / (1 - 0.9**step) / (rms + 1e-8)
    return losses


if __name__ == "__main__":
    alphabet, samples, held_out = prepare(help_pages())
    model = LanguageModel(alphabet)
    print(f"held-out loss before training: {model.score(held_out):.3f}", flush=True)
    train(model, samples)
    print(f"held-out loss after training:  {model.score(held_out):.3f}\n")
    print(model.write())
