"""The accepted footage formats and limits. The panel imports this module, so it must not import PyAV or OpenCV."""

VIDEO_SUFFIXES = (
    ".mp4",
    ".mov",
    ".m4v",
    ".mkv",
    ".webm",
    ".avi",
    ".gif",
    ".mts",
    ".m2ts",
    ".ts",
    ".mpg",
    ".mpeg",
    ".wmv",
    ".mxf",
    ".ogv",
    ".3gp",
    ".flv",
)
# The path of any one image selects its whole sequence.
IMAGE_SUFFIXES = (".png", ".jpg", ".jpeg", ".tif", ".tiff", ".bmp", ".tga", ".webp")

MAX_FILE_SIZE_BYTES = 200 * 10**9
MAX_FRAME_SIDE_PX = 8192
MAX_DURATION_S = 2 * 3600  # of the requested time range
