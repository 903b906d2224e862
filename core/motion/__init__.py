"""`Motion`, the type that every input is converted to and every output is written from."""

from .motion import Camera, Motion, Segment
from .skeleton import Skeleton

__all__ = ["Camera", "Motion", "Segment", "Skeleton"]
