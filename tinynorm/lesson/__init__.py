"""What the notebooks need besides the library: checks, listings, sliders and `gather`."""

from tinynorm.course.progress import progress
from tinynorm.lesson.exercises import (
    check,
    check_close,
    check_function,
    check_op,
    check_stage,
    check_steps,
    own,
)
from tinynorm.lesson.gathering import gather
from tinynorm.lesson.listing import source
from tinynorm.lesson.slider import explore

__all__ = [
    "check",
    "check_close",
    "check_function",
    "check_op",
    "check_stage",
    "check_steps",
    "explore",
    "gather",
    "own",
    "progress",
    "source",
]
