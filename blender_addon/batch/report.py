"""The result of a batch, as a table and as JSON."""

import json
import unicodedata
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from ...core.files import write_atomically
from ..conversion.result import LowConfidenceRange

VERSION = 1
DONE, UP_TO_DATE, FAILED = "done", "up to date", "failed"


@dataclass(frozen=True)
class FileReport:
    input_name: str  # relative to the input directory
    kind: str
    status: str  # DONE, UP_TO_DATE or FAILED
    output_names: Sequence[str] = ()  # relative to the output directory
    action_name: str | None = None  # in a combined file
    duration_s: float = 0.0
    error: str | None = None
    notes: Sequence[str] = ()
    low_confidence_ranges: Sequence[LowConfidenceRange] = ()

    def to_dict(self) -> dict[str, Any]:
        return {
            "input": self.input_name,
            "kind": self.kind,
            "status": self.status,
            "outputs": list(self.output_names),
            "action": self.action_name,
            "seconds": self.duration_s,
            "error": self.error,
            "notes": list(self.notes),
            "low_confidence": list(map(serialize_range, self.low_confidence_ranges)),
        }


@dataclass(frozen=True)
class BatchReport:
    input_directory: Path
    output_directory: Path
    format: str
    duration_s: float
    files: Sequence[FileReport]
    ignored_names: Sequence[str]

    @property
    def counts(self) -> dict[str, int]:
        status_counts = Counter(file.status for file in self.files)
        return {status: status_counts[status] for status in (DONE, UP_TO_DATE, FAILED)}

    @property
    def summary(self) -> str:
        return ", ".join(f"{count} {status}" for status, count in self.counts.items() if count)

    def to_dict(self) -> dict[str, Any]:
        return {
            "version": VERSION,
            "counts": self.counts,
            "folder": str(self.input_directory),
            "output": str(self.output_directory),
            "format": self.format,
            "seconds": self.duration_s,
            "files": [file.to_dict() for file in self.files],
            "ignored": list(self.ignored_names),
        }

    def write_json(self, path: Path) -> None:
        with write_atomically(path) as temporary_path:
            temporary_path.write_text(json.dumps(self.to_dict(), indent=1) + "\n")

    def format_table(self) -> str:
        rows = [("input", "status", "seconds", "result")]
        for file in self.files:
            outputs = ", ".join(file.output_names) + (f": {file.action_name}" if file.action_name else "")
            duration = f"{file.duration_s:.1f}" if file.duration_s else ""
            rows.append((_replace_unprintable(file.input_name), file.status, duration, file.error or outputs))
            if not file.error:
                rows += [("", "", "", note) for note in file.notes]
        name_width = max(_measure_display_width(row[0]) for row in rows)
        lines = []
        for name, status, duration, result in rows:
            padding = " " * (name_width - _measure_display_width(name))
            lines.append(f"{name}{padding}  {status:<10}  {duration:>7}  {_replace_unprintable(result)}")
        ignored_count = f"; {len(self.ignored_names)} ignored" if self.ignored_names else ""
        return "\n".join([*lines, f"{self.summary} in {self.duration_s:.1f} s{ignored_count}."])


def serialize_range(time_range: LowConfidenceRange) -> dict[str, float]:
    return {"start": time_range.start_s, "end": time_range.end_s, "rig": time_range.motion_number}


def deserialize_range(record: Mapping[str, Any]) -> LowConfidenceRange:
    return LowConfidenceRange(start_s=record["start"], end_s=record["end"], motion_number=record["rig"])


def _replace_unprintable(text: str) -> str:
    """A file name may contain a line break, a terminal control code or undecodable bytes."""
    return "".join("?" if unicodedata.category(character) in ("Cc", "Cs") else character for character in text)


def _measure_display_width(text: str) -> int:
    """In terminal columns, of which a Chinese character takes two."""
    return sum(2 if unicodedata.east_asian_width(character) in ("W", "F") else 1 for character in text)
