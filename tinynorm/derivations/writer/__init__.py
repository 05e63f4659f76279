"""`write_backward`: from a forward pass to a textbook's backward, in six stages.

1. layers.py makes one pure function of a function, an object or a Module, helped by widths.py.
   tracing.py runs it on symbols.py's stand-ins, which build graph.py's nodes. functions.py and
   moves.py give them NumPy's functions, and standins.py Python's. pytorch/ leads to the same nodes.
   The result is forward.py's record. frames.py finds the author's line, for an error.
2. axes.py tells their axes apart.
3. reverse.py applies the chain rule, in algebra.py's normal form.
4. spelling.py, shorten.py and search.py look for the briefest way to write the result.
5. steps.py makes a page of it. code.py and undoing.py print expressions, passes.py statements with
   naming.py's names, and source.py the three texts.
6. trials.py holds those against forward, which running.py runs, and guards.py fences them in.

write.py runs the stages.
"""
