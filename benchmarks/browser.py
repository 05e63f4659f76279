"""Every solved lesson in JupyterLite: how long it takes, and whether each check says "Right.".

Run, in the tinynorm folder: python -m benchmarks.browser SITE [NN ...], on a site that was built
with --pyodide. It needs Playwright and Chromium. Each lesson is a first visit, with an empty cache.
"""

import sys
import time
from pathlib import Path

from tests.support import lite
from tests.support.browser import page_at
from tests.support.site import served
from tinynorm.course import editions
from tinynorm.course.progress import verdicts
from tinynorm.course.sources import NAMES

if __name__ == "__main__":
    faults = 0
    for name in (name for name in NAMES if name.startswith(tuple(sys.argv[2:]) or "")):
        with served(Path(sys.argv[1]).resolve()) as (address, _), page_at("about:blank") as page:
            start = time.perf_counter()
            lite.opened(page, address, f"solutions/{editions.solved_name(name)}.ipynb")
            ready = time.perf_counter()
            ran = lite.run_through(page)
            end = time.perf_counter()
        found, errors = list(verdicts(ran).values()), lite.errors(ran)
        faults += len(errors) + len(found) - found.count("right")
        times = f"ready in {ready - start:4.1f} s, ran in {end - ready:5.1f} s"
        print(
            f"{name:34}{times}, {found.count('right')} of {len(found)} right", *errors, flush=True
        )
    sys.exit(faults > 0)
