"""A run's folder: its name, and who may write to it."""

import contextlib
import glob
import itertools
import re
from collections.abc import Iterator
from pathlib import Path

import filelock


def last_run(out: Path, name: str) -> Path:
    """Runs of one name go to `name`, `name.2` and so on."""
    return _numbered(out / name, _last_number(out, name))


def new_run(out: Path, name: str) -> Path:
    """Make the next such folder. Of two commands that try at once, each gets its own."""
    out.mkdir(parents=True, exist_ok=True)
    number = _last_number(out, name)
    while True:
        with contextlib.suppress(FileExistsError):
            (folder := _numbered(out / name, number := number + 1)).mkdir()
            return folder


@contextlib.contextmanager
def sole_writer(folder: Path) -> Iterator[None]:
    """The lock ends with the process, however that ends."""
    lock = filelock.FileLock(folder / ".lock", blocking=False)
    try:
        lock.acquire()
    except filelock.Timeout:
        raise ValueError(
            f"Another command is training in {folder}. Stop that one, or wait for it."
        ) from None
    try:
        yield
    finally:
        lock.release()


def set_aside(file: Path) -> None:
    """Rename a file that is about to be written anew: `stdout` becomes `stdout.1`."""
    if file.exists():
        names = (file.with_name(f"{file.name}.{number}") for number in itertools.count(1))
        file.rename(next(name for name in names if not name.exists()))


def _last_number(out: Path, name: str) -> int:
    numbered = (
        re.fullmatch(rf"{re.escape(name)}(?:\.(\d+))?", path.name)
        for path in out.glob(f"{glob.escape(name)}*")
    )
    return max((int(match[1] or 1) for match in numbered if match), default=0)


def _numbered(folder: Path, number: int) -> Path:
    return folder if number < 2 else folder.with_name(f"{folder.name}.{number}")
