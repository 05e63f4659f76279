"""Sharing a loop among the processor's cores.

How a loop is cut into parts hangs on its size alone, and the parts' results are added in order.
So the bits are the same on one core and on many.

Numba's own threads, and those of BLAS, would spin between calls. These sleep. So do those of a
ThreadPoolExecutor, but it takes longer to hand over a job than a middling norm takes.
"""

import functools
import os
import threading
from collections.abc import Callable, Sequence
from contextlib import suppress
from contextvars import copy_context
from queue import Empty, SimpleQueue
from typing import Any

import numpy as np

SHARE = 200_000  # numbers: the least that is worth waking a thread for
MOST_PARTS = 16
CORES = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def shared(loop: Callable, items: int, size: int, arguments: tuple, sums: Sequence = ()) -> None:
    """Run `loop(*arguments, *sums, start, stop)` over all the items. It may add to the `sums`."""
    if size < 2 * SHARE or items == 1:
        return loop(*arguments, *sums, 0, items)
    parts = 2 ** (min(size // SHARE, items, MOST_PARTS).bit_length() - 1)  # to fall evenly on cores
    jobs, others = helpers(os.getpid()), []
    for part in range(1, parts):
        own, answer = [np.zeros(total.shape) for total in sums], SimpleQueue[Any]()
        ends = items * part // parts, items * (part + 1) // parts
        # With our context, which holds such things as np.errstate.
        jobs.put((copy_context().run, (loop, *arguments, *own, *ends), answer))
        others.append((own, answer))
    loop(*arguments, *sums, 0, items // parts)
    with suppress(Empty):  # take the parts that no helper has begun
        while True:
            work(*jobs.get_nowait())
    for own, answer in others:
        if (error := answer.get()) is not None:
            raise error
        for total, more in zip(sums, own):
            total += more


def work(loop: Callable, arguments: tuple, answer: SimpleQueue) -> None:
    try:
        answer.put(loop(*arguments))
    except BaseException as error:  # for the thread that is waiting
        answer.put(error)


@functools.cache
def helpers(process: int) -> SimpleQueue:
    """A queue that threads take jobs from. Each process has one: threads do not survive a fork."""
    jobs: SimpleQueue = SimpleQueue()

    def serve() -> None:
        while True:
            work(*jobs.get())

    with suppress(RuntimeError):  # Python is ending, and the caller will do the jobs itself
        for _ in range(min(CORES, MOST_PARTS) - 1):
            threading.Thread(target=serve, name="tinynorm", daemon=True).start()
    return jobs
