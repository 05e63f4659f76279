"""The website's checker: how long a visitor waits, and whether its verdicts are the command's.

Run, in the tinynorm folder: python -m benchmarks.checker SITE. It needs Playwright and Chromium.
"""

import re
import sys
import tempfile
import time
from pathlib import Path

from tests.support import programs
from tests.support.browser import page_at
from tests.support.site import checked, paste, served
from tinynorm.cli.diagnose import supervised

MORE = re.compile("(import|from) (torch|scipy)")  # than NumPy

if __name__ == "__main__":
    with served(Path(sys.argv[1]).resolve()) as (address, _), page_at("about:blank") as page:
        start = time.perf_counter()
        page.goto(f"{address}docs/checker.html")
        for example in range(page.locator("#example option").count() - 1):
            page.select_option("#example", index=example)
            checked(page)
            print(f"example {example + 1}: {time.perf_counter() - start:.1f} s")
            start = time.perf_counter()

        runs, same = programs.runs(p for p in programs.FIRST if not MORE.search(p.read_text())), 0
        for path, truth in runs:
            with tempfile.TemporaryDirectory() as folder:
                program = programs.saved(path, truth, Path(folder))
                paste(page, program.read_text(encoding="utf-8"))
                commands = next(supervised(str(program), []))[0]
            start = time.perf_counter()
            checked(page)
            pages = page.get_attribute("#answer .verdict", "class").split()[1].replace("-", " ")
            same += pages == commands
            has_line = ", with a line" * bool(page.locator("#answer .line").count())
            took = f"{time.perf_counter() - start:.0f} s"
            print(
                f"{path.stem}, {truth}: {commands} here, {pages} there{has_line}, {took}",
                flush=True,
            )
    print(f"{same} of {len(runs)} verdicts are the command's")
    sys.exit(same < len(runs))
