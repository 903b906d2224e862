"""The version check that every stored format shares."""

import re

from .errors import PiyingError


def check_format_version(stored_version: object, latest_version: int, source_name: str) -> None:
    """Accept the versions 1 to `latest_version`. `source_name` names the file or data-block in the error message."""
    match = re.fullmatch(r"([1-9]\d{0,8})(\.0)?", str(stored_version))  # edited JSON can have 1.0 or "1"
    if not match:
        raise PiyingError(f'{source_name} has no valid "version": expected an integer from 1 to {latest_version}.')
    if int(match[1]) > latest_version:
        raise PiyingError(
            f"{source_name} was saved by a newer Piying, in format version {match[1]}: update the add-on."
        )
