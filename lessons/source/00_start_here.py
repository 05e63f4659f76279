# %% [markdown]
r"""
# Start here

This is your own copy of the tinynorm course, on how gradients flow through normalization. Write in it freely. Take the seven lessons of **the core** in order; the others are electives.

**To run a cell,** click it and press **Shift+Enter**. Work down a lesson from the top, and run each grey cell as you reach it, also one that is folded to a single line. In an exercise, your answer replaces the `raise` line, and the next cell checks it. Save with **Ctrl+S** (on a Mac, **⌘S**).
"""

# %% [markdown] tags=["browser"]
r"""
New here? Begin with **[1. The tape](01_the_tape.ipynb)**.
"""

# %% [markdown]
r"""
## Where you are

This comes from the lessons as you last saved them. Run the cell to refresh it.
"""

# %%
from tinynorm.lesson import progress

progress()

# %% [markdown] tags=["local"]
r"""
## Stopping, and coming back

To stop, save and choose **File ▸ Shut Down**. To come back, run the same `tinynorm lessons` command in the same place.
"""

# %% [markdown] tags=["browser"]
r"""
## Stopping, and coming back

**Your work lives in this browser,** and is sent nowhere. It saves itself a few seconds after each change, and the browser asks before you close a tab too early. To come back, open the same link in the same browser. A private window forgets your work, and so does clearing the browser's data. Safari may clear it after a week without a visit.

So keep a copy: **Download my work**, at the top right, gives you all of it as one zip file, which you can also hand in. To bring a notebook back, unzip it and drag it onto the list of files. To go on on your own machine, install tinynorm, and run `tinynorm lessons` in the unzipped folder.
"""

# %% [markdown]
r"""
Your answers and pictures will be there, but Python will have forgotten everything that you ran, so a cell half way down would stop with a `NameError`. Click the cell where you left off, and choose **Run ▸ Run All Above Selected Cell**.

## When you are stuck

1. Read what the check says. It speaks about what you wrote.
2. Unfold the exercise's hints, one at a time.
3. Follow the exercise's link to its solution, in `solutions/`. Then close that, and write the answer yourself.

If a lesson behaves strangely, a variable has probably been given a new value. **Kernel ▸ Restart Kernel and Run up to Selected Cell** starts afresh, and keeps all that you wrote. If a slider is greyed out, run its cell again.
"""

# %% [markdown] tags=["browser"]
r"""
Python runs in this tab, more slowly than on your own machine: a lesson's first cell takes some seconds, and a cell that trains may take half a minute, or in some electives a few minutes. A cell that never ends cannot be interrupted here, so choose **Kernel ▸ Restart Kernel**.

A lesson that you have not touched is always the site's newest. For a clean copy of one that you have, rename yours and reload the page. Its marks then start afresh.
"""

# %% [markdown] tags=["local"]
r"""
If a cell never ends, choose **Kernel ▸ Interrupt Kernel**.

For a clean copy of a lesson, rename yours and run `tinynorm lessons` again. That also brings you a lesson's newer version. The command never changes a lesson that you have edited or run.
"""
