"""Imports run one way, and `import tinynorm` is light."""

import ast
import graphlib
import importlib.metadata

import tinynorm as tn
from tests.support.helpers import ROOT, python

ORDER = """backend arguments tables files threads blas
    engine.op engine.modes engine.broadcasting engine.core engine.freeing engine.higher
    engine.passes engine.ops engine.slices engine.ties engine.planning engine
    tensors.arrays tensors.hints tensors.tracing tensors.views tensors.widening
    tensors.tensor tensors.linalg
    tensors.numpy_functions tensors.dispatch tensors.guards tensors
    ranks module kernels norms nn sparse watching optim checkpoint plots checks derivations
    checks.diagnosis course lesson toy pretrained __init__ cli __main__"""
BOTH_WAYS = ("tensors.tensor", "tensors.dispatch")  # the one such link
MODULES = {
    ".".join(path.relative_to(ROOT / "tinynorm").with_suffix("").parts): path
    for path in (ROOT / "tinynorm").rglob("*.py")
}


def rank(module):
    order, parts = ORDER.split(), module.split(".")
    return next(order.index(n) for n in (".".join(parts[:2]), parts[0]) if n in order)


def imports(node, lazy=False):
    """Every name that is imported, also in a function or for the type checker."""
    if isinstance(node, ast.ImportFrom):
        yield from ((f"{node.module}.{alias.name}", lazy) for alias in node.names)
    if isinstance(node, ast.Import):
        yield from ((alias.name, lazy) for alias in node.names)
    for child in ast.iter_child_nodes(node):
        yield from imports(child, lazy or isinstance(node, ast.FunctionDef))


def tree(module):
    return ast.parse(MODULES[module].read_text(encoding="utf-8"))


def test_imports_run_one_way():
    graph = {module: set() for module in MODULES}
    for module in MODULES:
        for name, lazy in imports(tree(module)):
            package, *parts = name.split(".")
            places = [[*parts, "__init__"], parts, [*parts[:-1], "__init__"], parts[:-1]]
            target = next((t for t in map(".".join, places) if t in MODULES), None)
            if package != "tinynorm" or (module, target) == BOTH_WAYS:
                continue
            if not (lazy and target.startswith("plots")):
                assert rank(target) <= rank(module), f"{module} imports {name}"
                graph[module].add(target)
    assert sum(map(len, graph.values())) > 100
    graphlib.TopologicalSorter(graph).prepare()  # which raises at a circle


def test_a_tensors_private_parts_stay_in_the_engine_and_its_border():
    private = {name for name in dir(tn.Tensor) if name[0] == "_" and name[1] != "_"} | {"_array"}
    for module in MODULES:
        if not module.startswith(("engine", "tensors")):
            used = {node.attr for node in ast.walk(tree(module)) if isinstance(node, ast.Attribute)}
            assert not used & private, module


def test_the_core_is_one_page():
    lengths = {m: len(path.read_text(encoding="utf-8").splitlines()) for m, path in MODULES.items()}
    assert lengths["engine.core"] <= 120


def test_importing_loads_numpy_alone():
    code = """if True:
        import sys, numpy, numpy.random
        before = set(sys.modules)
        import tinynorm
        tinynorm.nn.LayerNorm(4)(tinynorm.randn(2, 4)), tinynorm.optim.SGD
        print(*{name.split(".")[0] for name in set(sys.modules) - before} - sys.stdlib_module_names)
    """
    third_party = set(python(code).split()) & importlib.metadata.packages_distributions().keys()
    assert third_party <= {"tinynorm", "numpy"}
