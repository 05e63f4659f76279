"""Running anyone's code so that each value that it makes can be recorded, and replaced.

rewrite.py puts a call of the hook around every operation, and hook.py is that hook. It notes each
result as a Value (values.py), which tracker.py ties to the live array. script.py and function.py
are the two kinds of program. shield.py keeps a run from doing harm, and loading.py from loading its
data again. run.py puts them together.

twins.py compiles a function again, with the hook or from an edited text, which text.py makes.
sources.py reads files. arrays.py and autograd.py hold what differs between NumPy and PyTorch.
"""
