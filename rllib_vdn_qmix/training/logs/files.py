"""Finds the files of some logs, and reads them a few whole episodes at a time."""

import contextlib
import glob
import os
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.dataset

from rllib_vdn_qmix.core.rules import suggestion
from rllib_vdn_qmix.training.logs.columns import OPTIONAL, REQUIRED, LogError, flattened
from rllib_vdn_qmix.training.paths import as_given

# About this much of the logs is in memory at once, as Arrow holds it.
CHUNK_BYTES = 2**26
_SAMPLED_ROWS = 1000
# Of the files in a folder, only these are read.
SUFFIXES = (".parquet", ".pq")


class LogFiles:
    """`paths` are files, folders, patterns or URIs. Episodes and agents are known by their ids."""

    def __init__(self, paths: Any) -> None:
        paths = paths if isinstance(paths, (list, tuple)) else [paths]
        found = {file.path: file for path in paths for file in _files(as_given(path))}
        self._files = [found[path] for path in sorted(found)]
        self._columns = [_columns(file) for file in self._files]
        if (has_state := {"state" in names for names in self._columns}) == {True, False}:
            raise LogError(f"Only some files of {paths} have a state. Give it in all, or in none.")
        self._has_state = has_state.pop()
        self._counts = [self._count(file, "episode") for file in self._files]
        if not any(self._counts):
            raise LogError(f"The logs in {paths} have no rows.")

    def agents(self) -> list[Any]:
        ids = {agent for file in self._files for agent in self._count(file, "agent")}
        return sorted(ids, key=_order)

    def episodes(self) -> set[Any]:
        return {episode for counts in self._counts for episode in counts}

    def state_size(self) -> int:
        """0 if the logs have no state."""
        for file in self._files if self._has_state else ():
            with _reading(file):
                first = file.head(1, columns=["state"], filter=pc.field("state").is_valid())
                if len(first):
                    return len(flattened(first["state"].combine_chunks(), "state")[0])
        return 0

    def chunks(self) -> Iterator[list[tuple[str, pa.Table]]]:
        """All the rows of some episodes, by file. Episodes come in the order of their ids."""
        sizes: dict[Any, float] = {}
        for file, names, counts in zip(self._files, self._columns, self._counts, strict=True):
            with _reading(file):
                sample = file.head(_SAMPLED_ROWS, columns=names, batch_size=_SAMPLED_ROWS)
            for episode, rows in counts.items():
                sizes[episode] = sizes.get(episode, 0) + rows * sample.nbytes / len(sample)
        episodes = sorted(sizes, key=_order)
        parts = np.cumsum([sizes[episode] for episode in episodes]) // CHUNK_BYTES
        for own in np.split(np.array(episodes, object), np.flatnonzero(np.diff(parts)) + 1):
            yield list(self._rows_of(own.tolist()))

    def _rows_of(self, episodes: list[Any]) -> Iterator[tuple[str, pa.Table]]:
        for file, names, counts in zip(self._files, self._columns, self._counts, strict=True):
            if own := [episode for episode in episodes if episode in counts]:
                with _reading(file):
                    wanted = pc.field("episode").isin(own)
                    yield file.path, file.to_table(columns=names, filter=wanted, **_FRUGAL)

    def _count(self, file: Any, name: str) -> dict[Any, int]:
        counts: dict[Any, int] = {}
        with _reading(file):
            for batch in file.to_batches(columns=[name]):
                for entry in batch[name].value_counts().to_pylist():
                    counts[entry["values"]] = counts.get(entry["values"], 0) + entry["counts"]
        if None in counts:
            raise LogError(f"{file.path}: {counts[None]} rows have no {name}. Fill it in.")
        return counts


_FRUGAL: dict[str, Any] = {"batch_size": 8192, "batch_readahead": 1, "use_threads": False}


def _order(name: Any) -> tuple[bool, Any]:
    return isinstance(name, str), name


def _files(path: Any) -> list[Any]:
    path = os.fspath(path)
    sources = [path] if "://" in path or Path(path).exists() else glob.glob(path, recursive=True)
    files = []
    for source in sources:
        with _reading(source):
            found = pyarrow.dataset.dataset(source, pa.schema([]), "parquet")
            is_file = len(found.files) == 1 and source.endswith(Path(found.files[0]).name)
            files += [
                f for f in found.get_fragments() if is_file or f.path.lower().endswith(SUFFIXES)
            ]
    if not files:
        raise LogError(f"There are no logs at {path}. Give a Parquet file, or a folder of them.")
    return files


def _columns(file: Any) -> list[str]:
    with _reading(file):
        names = file.physical_schema.names
    for name in REQUIRED:
        if name not in names:
            raise LogError(
                f"{file.path} has no column {name!r}.{suggestion(name, names)} Logs need "
                f"{list(REQUIRED)}."
            )
    return [name for name in (*REQUIRED, *OPTIONAL) if name in names]


@contextlib.contextmanager
def _reading(file: Any) -> Iterator[None]:
    try:
        yield
    except (pa.ArrowException, OSError) as error:
        path = getattr(file, "path", file)
        raise LogError(f"{path} cannot be read as Parquet: {error}") from None
