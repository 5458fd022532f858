"""Paths in options, as the user meant them."""

import os
from pathlib import PurePath
from typing import Any


def as_given(path: Any) -> Any:
    """Tune moves each trial into a folder of its own. A relative path starts from where it ran."""
    if not isinstance(path, (str, PurePath)) or "://" in os.fspath(path):
        return path
    return os.path.join(os.getenv("TUNE_ORIG_WORKING_DIR", ""), os.path.expanduser(path))
