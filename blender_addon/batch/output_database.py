"""The record of what batches have written to an output directory, and from what. Only it moves files there."""

import json
import os
import shutil
import sqlite3
from collections.abc import Iterable, Iterator, Mapping
from contextlib import closing, contextmanager
from pathlib import Path

from ...core.errors import PiyingError
from ...core.files import replace_output_file
from ...core.format_version import check_format_version
from ..conversion.result import ConversionResult
from .cache_keys import compute_file_signature
from .report import deserialize_range, serialize_range

VERSION = 2  # version 1 has no table `details`, and the cache keys of `version1_keys.py`
STATE_DIRECTORY_NAME = ".piying-batch"
# In `made`: `origin` is the input's absolute path, `stamp` the output's file signature, `recipe` its cache key, and
# `lead` marks the primary output of a task. Rows are never deleted, so earlier versions of a file are recognized.
_SCHEMA = f"""
    BEGIN;
    PRAGMA user_version = {VERSION};
    CREATE TABLE IF NOT EXISTS made (output, input, origin, stamp, recipe, lead);
    CREATE INDEX IF NOT EXISTS outputs ON made (output);
    CREATE INDEX IF NOT EXISTS recipes ON made (recipe);
    CREATE TABLE IF NOT EXISTS details (recipe PRIMARY KEY, json);
    COMMIT"""


class OutputDatabase:
    """Outputs are named by their paths relative to `directory`."""

    def __init__(self, directory: Path, connection: sqlite3.Connection) -> None:
        self.directory, self._connection = directory, connection
        self.staging_root = directory / STATE_DIRECTORY_NAME / "scratch"  # the name in existing output directories

    def migrate_cache_keys(self, key_pairs: Iterable[tuple[str, str]]) -> None:
        """In each (new, old) pair, the outputs recorded under the old key get the new one."""
        with self._connection:
            self._connection.executemany("UPDATE made SET recipe = ? WHERE recipe = ?", key_pairs)

    def get_previous_names(self, suffix: str) -> dict[str, str]:
        """By input name, the output with `suffix` that was last converted from it, and from no other input since."""
        rows = self._connection.execute("SELECT output, input FROM made WHERE lead ORDER BY rowid")
        return {
            os.fsdecode(input_name): name
            for output_name, input_name in dict(rows).items()
            if (name := os.fsdecode(output_name)).endswith(suffix)
        }

    def find_current_outputs(self, name: str, cache_key: str) -> list[str]:
        """The outputs recorded with `name` under `cache_key`, if all exist and none has been converted again since."""
        rows = self._connection.execute("SELECT output FROM made WHERE recipe = ? ORDER BY lead DESC", (cache_key,))
        names = list(dict.fromkeys(os.fsdecode(output_name) for [output_name] in rows))
        return names if name in names and all(self._get_cache_key(other) == cache_key for other in names) else []

    def get_conversion_result(self, cache_key: str) -> ConversionResult:
        """The notes and low-confidence ranges that were published under `cache_key`."""
        row = self._connection.execute("SELECT json FROM details WHERE recipe = ?", (cache_key,)).fetchone()
        if not row:
            return ConversionResult()
        details = json.loads(row[0])
        return ConversionResult(tuple(details["notes"]), tuple(map(deserialize_range, details["low_confidence"])))

    def is_externally_modified(self, name: str) -> bool:
        """Whether a file exists that no batch wrote, or that has been changed since."""
        signature = compute_file_signature(self.directory / name)
        return bool(signature) and signature not in dict(self._get_history(name))

    def get_source_path(self, name: str) -> Path | None:
        """The absolute path of the input from which an existing output was last converted."""
        query = "SELECT origin FROM made WHERE output = ? ORDER BY rowid DESC"
        row = self._connection.execute(query, (os.fsencode(name),)).fetchone()
        return Path(os.fsdecode(row[0])) if row and compute_file_signature(self.directory / name) else None

    def publish_outputs(
        self,
        input_name: str,
        source_path: Path,
        cache_key: str,
        staged_paths: Mapping[str, Path],
        result: ConversionResult,
    ) -> None:
        """Move `staged_paths`, the primary output first, to the names that are their keys.

        They are recorded before they are moved, so a kill between the two steps costs only a repeated conversion.
        """
        source = os.fsencode(input_name), os.fsencode(source_path)
        rows = [
            (os.fsencode(name), *source, compute_file_signature(path), cache_key, index == 0)
            for index, (name, path) in enumerate(staged_paths.items())
        ]
        details = {"notes": result.notes, "low_confidence": list(map(serialize_range, result.low_confidence_ranges))}
        with self._connection:
            self._connection.executemany("INSERT INTO made VALUES (?, ?, ?, ?, ?, ?)", rows)
            self._connection.execute("REPLACE INTO details VALUES (?, ?)", (cache_key, json.dumps(details)))
        for name, path in staged_paths.items():
            try:
                (self.directory / name).parent.mkdir(parents=True, exist_ok=True)
                replace_output_file(path, self.directory / name)
            except OSError as error:
                raise PiyingError(f"{self.directory / name} cannot be written: {error.strerror}.") from error

    def _get_cache_key(self, name: str) -> str | None:
        """Of the file as it is now. One that the user has changed has the key of the last that was published."""
        signature, history = compute_file_signature(self.directory / name), self._get_history(name)
        return dict(history).get(signature, history[-1][1]) if signature and history else None

    def _get_history(self, name: str) -> list[tuple[str, str]]:
        """(file signature, cache key) for each time that `name` was published, the oldest first."""
        query = "SELECT stamp, recipe FROM made WHERE output = ? ORDER BY rowid"
        return self._connection.execute(query, (os.fsencode(name),)).fetchall()


@contextmanager
def open_output_database(directory: Path) -> Iterator[OutputDatabase]:
    """Holds an exclusive lock. SQLite's locks end with the process, so a kill leaves none behind."""
    state_directory = directory / STATE_DIRECTORY_NAME
    try:
        state_directory.mkdir(parents=True, exist_ok=True)
        with closing(sqlite3.connect(state_directory / "ledger.sqlite", timeout=0)) as connection:
            connection.executescript("PRAGMA locking_mode = EXCLUSIVE; BEGIN EXCLUSIVE; COMMIT")
            if stored_version := connection.execute("PRAGMA user_version").fetchone()[0]:  # 0 in a new database
                check_format_version(stored_version, VERSION, str(directory))
            connection.executescript(_SCHEMA)
            database = OutputDatabase(directory, connection)
            shutil.rmtree(database.staging_root, ignore_errors=True)
            database.staging_root.mkdir(exist_ok=True)
            try:
                yield database
            finally:
                shutil.rmtree(database.staging_root, ignore_errors=True)
    except OSError as error:
        raise PiyingError(f"{error.filename or directory} cannot be used: {error.strerror}.") from error
    except sqlite3.Error as error:
        if error.sqlite_errorname == "SQLITE_BUSY":
            raise PiyingError(f"Another batch is writing to {directory}.") from error
        raise PiyingError(f"The record in {state_directory} cannot be used: {error}.") from error
