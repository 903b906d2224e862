"""What a conversion reports to its caller, while it runs and when it has finished."""

from collections.abc import Callable, Mapping
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, field

from ...core.progress import Progress, ignore_progress

# Called with the title of each slow stage. The stage runs inside the context, and reports its progress to it.
StageReporter = Callable[[str], AbstractContextManager[Progress]]


def ignore_stage(title: str) -> AbstractContextManager[Progress]:
    return nullcontext(ignore_progress)


@dataclass(frozen=True)
class LowConfidenceRange:
    start_s: float  # in the source video
    end_s: float
    motion_number: int = 1  # from 1, in the order of the outputs when everyone is captured


@dataclass(frozen=True)
class ConversionResult:
    notes: tuple[str, ...] = ()  # sentences for the user
    low_confidence_ranges: tuple[LowConfidenceRange, ...] = ()
    errors_by_action: Mapping[str, str] = field(default_factory=dict)  # the motions left out of a combined file
