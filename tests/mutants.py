"""Try the tests themselves: `python -m tests.mutants` plants each fault in a copy, and runs them."""

# ruff: noqa: E501
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

from tests.support.helpers import ROOT

# The file, a piece of it, the fault to put there, and the tests that should notice.
FAULTS = [
    ("engine/core.py", "grads[parent] + dx if parent in grads else dx", "dx", "engine/test_tape.py"),
    ("engine/core.py", "else dx.astype(parent.dtype)", "else dx", "engine/test_tensor.py"),
    ("engine/core.py", "with ONE_AT_A_TIME:", "if True:", "engine/test_never_silently_wrong.py"),
    ("engine/passes.py", "if op.linear else", "if True else", "engine/test_primitives.py"),
    ("engine/passes.py", "op = copy.copy(op)", "pass", "engine/test_never_silently_wrong.py"),
    ("engine/freeing.py", "record.op = record.inputs = record.options = None", "record.op = None", "engine/test_tape.py"),
    ("tensors/tensor.py", "isinstance(x, np.generic | int | float)", "isinstance(x, int)", "engine/test_tensor.py"),
    ("tensors/guards.py", "next(self.turns, False)", "True", "engine/test_never_silently_wrong.py"),
    ("tensors/own_ops.py", " and not tracing.wrote and dy._array.all()", "", "engine/test_never_silently_wrong.py"),
    ("tensors/own_ops.py", " and self.is_linear(afresh, arrays, dy._array)", "", "engine/test_never_silently_wrong.py"),
    ("engine/modes.py", "self._switch.set(self._before.pop())", "self._switch.set(True)", "engine/test_tape.py"),
    ("engine/ops/elementwise.py", "dy / 2, dy)", "dy, dy)", "engine/test_tape.py"),
    ("engine/ops/movement.py", "self.axes.index(axis)", "self.axes[axis]", "engine/test_primitives.py"),
    ("engine/ops/reductions.py", "widen_to = np.float64", "widen_to = None", "engine/test_tape.py"),
    ("norms/l2.py", "along_x / self.squares", "along_x / (self.x * self.x).sum(self.axis, keepdims=True)", "norms/test_paddle.py"),
    ("norms/standardize.py", "(centered * centered).mean(axes, keepdims=True)", "(x * x).mean(axes, keepdims=True) - self.mean**2", "norms/test_hard_numbers.py"),
    ("norms/norm.py", "widen_to = np.float64", "widen_to = np.float32", "norms/test_hard_numbers.py"),
    ("norms/batch.py", "count / (count - 1) if unbiased", "len(x) / (len(x) - 1 or 1) if unbiased", "norms/test_state.py"),
    ("norms/running.py", "new.astype(wide_enough(tensor.dtype, largest))", "new.astype(tensor.dtype)", "norms/test_state.py"),
    ("threads.py", "items, MOST_PARTS)", "items, CORES)", "test_same_bits.py"),
    ("blas.py", "blas.set_num_threads(1)", "pass", "test_same_bits.py"),
    ("engine/slices.py", "dx.copy()", "dx", "engine/test_costs.py"),
    ("engine/slices.py", "MANY = 8", "MANY = 10**9", "engine/test_costs.py"),
    ("engine/ties.py", "dy + step * dy_move", "dy", "engine/test_ties.py"),
    ("engine/ties.py", "largest(first[0] - second[0]) > first[1]", "False", "engine/test_ties.py"),
    ("engine/ties.py", "if not cares <=", "if not 0 <=", "engine/test_ties.py"),
    ("backend.py", 'cupyx.errstate(linalg="raise")', "nullcontext()", "engine/test_ties.py"),
    ("cli/saving.py", "path if is_free else unfinished(path)", "path", "cli/test_saving.py"),
    ("checkpoint.py", "digest.update(array.reshape(-1).data)", "pass", "test_checkpoint.py"),
    ("toy/training.py", "with other_draws():\n", "if True:\n", "cli/test_resume.py"),
    ("norms/rms.py", "2.0**-52 if", "2.0**-23 if", "norms/test_hard_numbers.py"),
    ("kernels/numba_loops.py", "return not low * low > var / 2", "return True", "kernels/test_accuracy.py"),
    ("kernels/cpu.py", "shares.fill(0)", "pass", "kernels/test_accuracy.py"),
    ("nn/shortcuts.py", "x.ravel(), starts", 'x.ravel("K"), starts', "nn/test_shortcuts.py"),
    ("kernels/numba_loops.py", "BLOCK = 512", "BLOCK = 2**30", "kernels/test_accuracy.py"),
    ("kernels/numba_loops.py", "r % (2 * DEPTH) == 2 * DEPTH - 1 or ", "", "kernels/test_accuracy.py"),
    ("kernels/numba_loops.py", "(stats[INV_STD, k] < 1e13)", "True", "kernels/test_accuracy.py"),
    ("kernels/numba_loops.py", "sizes[REMOVED] < 0.75 * sizes[DIRECT]", "True", "kernels/test_accuracy.py"),
    ("kernels/common.cu", "sizeof(Real) == 8 || ", "true || ", "kernels/test_accuracy.py"),
    ("kernels/numba_loops.py", "0.0 if on_floor else share", "share", "kernels"),
    ("kernels/fused.py", "(self.weight * self.stats[INV_STD])", "self.stats[INV_STD]", "kernels"),
    ("kernels/channels.cu", "sum_g += w * shares", "sum_g += shares", "kernels"),
    ("threads.py", "total += more", "pass", "kernels"),
    ("optim.py", "math.sqrt(1 - beta2**steps)", "1", "test_optim.py"),
    ("optim.py", "velocity = grad\n", 'velocity = (1 - group["dampening"]) * grad\n', "test_optim.py"),
    ("optim.py", 'value * (1 - float(group["lr"]) * group["weight_decay"]), grad', 'value, grad + group["weight_decay"] * value', "test_optim.py"),
]  # fmt: skip


def is_caught(file, right, wrong, tests):
    with tempfile.TemporaryDirectory() as folder:
        for name in ("tinynorm", "tests"):
            shutil.copytree(ROOT / name, Path(folder, name))
        path = Path(folder, "tinynorm", file)
        text = path.read_text(encoding="utf-8")
        assert right in text, f"{file} no longer has {right!r}"
        path.write_text(text.replace(right, wrong, 1), encoding="utf-8")
        command = [sys.executable, "-m", "pytest", "-qx", "--tb=no", f"tests/{tests}"]
        return subprocess.run(command, cwd=folder, capture_output=True).returncode == 1


if __name__ == "__main__":
    missed = 0
    for fault in (fault for fault in FAULTS if fault[0].startswith(tuple(sys.argv[1:]) or "")):
        caught = is_caught(*fault)
        missed += not caught
        print(f"{'caught' if caught else 'MISSED'}  {fault[0]}: {fault[2].strip()}", flush=True)
    sys.exit(missed > 0)
