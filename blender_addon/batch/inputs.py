"""Finding a directory's inputs, and naming their outputs so that no two collide."""

import re
import unicodedata
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from fnmatch import fnmatchcase
from pathlib import Path, PurePosixPath

from ...core.errors import PiyingError
from ...core.sensor.detection import has_log_content
from ...core.sensor.settings import LOG_SUFFIXES
from ...core.video.formats import VIDEO_SUFFIXES
from .settings import REPORT_NAME, BatchSettings

MAX_ENTRY_COUNT = 100_000
_RECORDING_MARKER_FILES = ("Metadata.csv", "meta/device.csv")  # Sensor Logger and phyphox export a directory


@dataclass(frozen=True)
class InputFile:
    name: str  # its path relative to the input directory, with forward slashes
    path: Path
    kind: str  # one of SOURCE_KINDS, or "" if it is ignored

    @property
    def stem(self) -> str:
        return self.name if self.path.is_dir() else str(PurePosixPath(self.name).with_suffix(""))


def find_inputs(settings: BatchSettings) -> list[InputFile]:
    """Every entry except hidden ones and the output directory, sorted by name."""
    directory, entries = settings.input_directory.resolve(), []
    if not directory.exists():
        raise PiyingError(f"{settings.input_directory} does not exist.")
    if not directory.is_dir():
        raise PiyingError(f"{settings.input_directory} is a file, not a directory.")
    if _is_output_directory(directory, settings):
        raise PiyingError(
            f"The output needs its own directory, or the next run would read it: not {settings.output_directory}."
        )
    try:
        for entry in _scan_directory(directory, "", settings):
            entries.append(entry)
            if len(entries) > MAX_ENTRY_COUNT:
                raise PiyingError(f"{settings.input_directory} holds more than the limit of {MAX_ENTRY_COUNT:,} files.")
    except OSError as error:
        raise PiyingError(f"{error.filename} cannot be read: {error.strerror}.") from error
    if not any(entry.kind for entry in entries):
        hint = ""
        if any(_is_excluded(entry.name, settings.exclude_patterns) for entry in entries):
            hint = " that is not excluded"
        elif any(entry.path.is_dir() for entry in entries):
            hint = ": --recursive searches its subdirectories"
        raise PiyingError(f"{settings.input_directory} holds no video, sensor log or BVH file{hint}.")
    return entries


def _scan_directory(directory: Path, name_prefix: str, settings: BatchSettings) -> Iterator[InputFile]:
    for path in sorted(directory.iterdir()):
        name, is_directory = name_prefix + path.name, path.is_dir()
        if path.name.startswith(".") or (is_directory and _is_output_directory(path, settings)):
            continue
        if _is_excluded(name, settings.exclude_patterns):
            yield InputFile(name, path, "")
        elif not is_directory:
            yield InputFile(name, path, _detect_file_kind(path))
        elif any((path / marker).is_file() for marker in _RECORDING_MARKER_FILES):
            yield InputFile(name, path, "log")
        elif settings.recursive and not path.is_symlink() and not (path / REPORT_NAME).exists():
            yield from _scan_directory(path, f"{name}/", settings)
        else:
            yield InputFile(name, path, "")


def _is_output_directory(directory: Path, settings: BatchSettings) -> bool:
    output_directory = settings.output_directory.resolve()
    return output_directory.exists() and directory.samefile(output_directory)


def _is_excluded(name: str, patterns: Sequence[str]) -> bool:
    """A pattern matches the relative path or the last component, literally or with wildcards, in any letter case."""
    candidates = _normalize_name(name), _normalize_name(PurePosixPath(name).name)
    normalized_patterns = (_normalize_name(Path(pattern).as_posix()) for pattern in patterns)
    return any(
        candidate == pattern or fnmatchcase(candidate, pattern)
        for pattern in normalized_patterns
        for candidate in candidates
    )


def _detect_file_kind(path: Path) -> str:
    """Logs share their suffixes with notes, label files and presets, so their content decides."""
    suffix = path.suffix.lower()
    if suffix in VIDEO_SUFFIXES:
        return "video"
    if suffix in LOG_SUFFIXES and has_log_content(path):
        return "log"
    return "bvh" if suffix == ".bvh" else ""


def assign_output_names(
    inputs: Sequence[InputFile],
    suffix: str = "",
    previous_names: Mapping[str, str] | None = None,
    reserve_numbered_names: bool = False,
) -> dict[str, str]:
    """By input name: `walk` + `suffix`, or `walk.mp4` + `suffix` where inputs share a stem.

    An input keeps its name in `previous_names`. `reserve_numbered_names` keeps `walk_2` for a second person in `walk`.
    """
    stem_counts = Counter(_normalize_name(input_file.stem) for input_file in inputs)

    def is_reserved(stem: str) -> bool:
        match = re.fullmatch(r"(.*)_\d+", _normalize_name(stem))
        return reserve_numbered_names and match is not None and match[1] in stem_counts

    names = {
        input_file.name: name
        for input_file in inputs
        if (name := (previous_names or {}).get(input_file.name)) and not is_reserved(name.removesuffix(suffix))
    }
    used_names = {_normalize_name(name) for name in (*names.values(), REPORT_NAME)}
    for input_file in inputs:
        if input_file.name in names:
            continue
        is_ambiguous = stem_counts[_normalize_name(input_file.stem)] > 1 or is_reserved(input_file.stem)
        stem, attempt = input_file.name if is_ambiguous else input_file.stem, 1
        while _normalize_name(stem + suffix) in used_names or is_reserved(stem):
            stem, attempt = f"{input_file.name} ({attempt})" if attempt > 1 else input_file.name, attempt + 1
        used_names.add(_normalize_name(stem + suffix))
        names[input_file.name] = stem + suffix
    return names


def _normalize_name(name: str) -> str:
    """File names are case-insensitive on Windows and macOS, and on macOS also normalization-insensitive."""
    return unicodedata.normalize("NFC", name).casefold()
