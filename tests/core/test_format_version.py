import numpy as np
import pytest

from piying.core.errors import PiyingError
from piying.core.format_version import check_format_version


@pytest.mark.parametrize("older_version", [1, 2, 3, np.int64(2), np.array(2), 1.0, "1"])
def test_older_versions_are_accepted_and_newer_versions_are_rejected(older_version):
    check_format_version(older_version, 3, "figure.json")
    with pytest.raises(PiyingError, match=rf"figure.json was saved by a newer Piying, .* {int(older_version) + 3}:"):
        check_format_version(int(older_version) + 3, 3, "figure.json")


@pytest.mark.parametrize("stored_version", [None, "one", 0, -1, 1.5, True, [1]])
def test_invalid_versions_are_rejected(stored_version):
    with pytest.raises(PiyingError, match="expected an integer from 1 to 3"):
        check_format_version(stored_version, 3, "figure.json")
