"""The way in for a forward that is written in PyTorch.

However a step is spelled, PyTorch's dispatcher names one operator for it, and can break most
operators down into simpler ones. dispatch.py listens there, until it meets one that operators.py
or formulas.py spells in NumPy. numbers.py keeps the sizes symbols on the way, dtypes.py sorts out
the casts, and running.py runs forward and the written Function for real.
"""
