"""A `Motion` without its camera as a lossless .npz file. Unlike a pickle, reading one runs no code."""

import json
import zipfile
from pathlib import Path

import numpy as np

from ..errors import PiyingError
from ..files import write_atomically
from ..format_version import check_format_version
from .motion import Motion, Segment
from .skeleton import Skeleton

FORMAT_VERSION = 1


def write_motion_file(motion: Motion, path: Path, producer: str) -> None:
    """`producer` names the conversion that created `motion`."""
    metadata = {
        "version": FORMAT_VERSION,
        "maker": producer,
        "rate": motion.rate,
        "start": motion.start,
        "gaps": motion.gaps,
        "segments": [(segment.start, segment.end, segment.label, segment.confidence) for segment in motion.segments],
    }
    with write_atomically(path) as temporary_path:
        np.savez(
            temporary_path,
            about=json.dumps(metadata, default=float),
            rest=motion.skeleton.rest,
            tips=motion.skeleton.tips,
            root=motion.root,
            rotations=motion.rotations,
            contacts=motion.contacts,
            confidence=motion.confidence,
        )


def read_motion_file(path: Path) -> tuple[Motion, str]:
    """Return the motion and the name of its producer."""
    try:
        with np.load(path) as arrays:
            metadata = json.loads(str(arrays["about"]))
            check_format_version(metadata["version"], FORMAT_VERSION, str(path))
            motion = Motion(
                skeleton=Skeleton(rest=arrays["rest"], tips=arrays["tips"]),
                rate=metadata["rate"],
                root=arrays["root"],
                rotations=arrays["rotations"],
                contacts=arrays["contacts"],
                confidence=arrays["confidence"],
                gaps=tuple((start, end) for start, end in metadata["gaps"]),
                segments=tuple(
                    Segment(start=start, end=end, label=label, confidence=confidence)
                    for start, end, label, confidence in metadata["segments"]
                ),
                start=metadata["start"],
            )
            return motion, metadata["maker"]
    except (OSError, ValueError, KeyError, EOFError, zipfile.BadZipFile) as error:
        raise PiyingError(f"{path} is damaged: delete it.") from error
