"""Nested plain data in a folder: a JSON manifest, and one file of arrays that it names.

Replacing the manifest is the last, atomic step of a save, so the folder is whole at every moment.
"""

import contextlib
import functools
import json
import math
import os
import uuid
import zipfile
from collections import deque
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
import pyarrow.fs
from gymnasium import spaces

from rllib_vdn_qmix.checkpoint import pickles
from rllib_vdn_qmix.checkpoint.errors import CheckpointError, NewerFormatError
from rllib_vdn_qmix.checkpoint.migration import VERSION, upgrade
from rllib_vdn_qmix.core.controllers import CONTROLLERS

FORMAT = "rllib-vdn-qmix"
MANIFEST = "checkpoint.json"
# Where the state holds each team's weights, under its name.
WEIGHTS_PATH = ("learner_group", "learner", "rl_module")
_ARRAYS_PREFIX = "vdn_qmix_arrays-"
_MISSING = object()


class Folder:
    """A local path, a URI or a Tune Checkpoint. `location` is `path` with the URI's scheme."""

    def __init__(self, path: Any, filesystem: Any = None) -> None:
        path = getattr(path, "checkpoint", path)
        if hasattr(path, "filesystem"):
            path, filesystem = path.path, path.filesystem
        path = location = os.fspath(path)
        if filesystem is None:
            location = path if "://" in path else os.path.abspath(os.path.expanduser(path))
            filesystem, path = pyarrow.fs.FileSystem.from_uri(location)
        self.path, self.location = (text.rstrip("/") or text for text in (path, location))
        self.filesystem = filesystem

    @property
    def has_manifest(self) -> bool:
        return self.filesystem.get_file_info(self._at(MANIFEST)).is_file

    def save(self, content: Mapping[str, Any], beside: Mapping[str, bytes] = {}) -> None:
        """Store `content`, and the small files `beside` it."""
        self.filesystem.create_dir(self.path)
        arrays: dict[str, Any] = {}
        name = f"{_ARRAYS_PREFIX}{uuid.uuid4().hex}.npz"
        encoded = {key: _encode(value, arrays) for key, value in content.items()}
        manifest = {
            "format": FORMAT,
            "version": VERSION,
            "python": pickles.PYTHON,
            "arrays": name,
            "content": encoded,
        }
        try:
            with self._write(name) as file:
                np.savez(file, **arrays)
            for other, data in {**beside, MANIFEST: json.dumps(manifest).encode()}.items():
                with self._write(other) as file:
                    file.write(data)
        except Exception:
            for left in (name, f"{name}.partial"):
                with contextlib.suppress(OSError):
                    self.filesystem.delete_file(self._at(left))
            raise
        for found in self.filesystem.get_file_info(pyarrow.fs.FileSelector(self.path)):
            if found.base_name.startswith(_ARRAYS_PREFIX) and found.base_name != name:
                self.filesystem.delete_file(found.path)

    def load(self, *keys: str, without: str | None = None, lenient: bool = False) -> Any:
        """The part of the content under `keys`, but for its entry `without`.

        Nothing else is read, or unpickled. If `lenient`, it may hold `pickles.Unloadable`s.
        """
        manifest = self.manifest()
        with self._open(manifest["arrays"]) as file, np.lib.npyio.NpzFile(file) as arrays:
            # Format 2 was written by Pythons up to 3.14. Their bytecode tells them apart.
            read = functools.partial(_decode, arrays=arrays, python=manifest.get("python", "3.14"))
            upgrade(part := manifest["content"], manifest["version"], read)
            for key in keys:
                part = part.get(key, _MISSING) if isinstance(part, dict) else _MISSING
            if without and part is not _MISSING:
                part.pop(without, None)
            part = read(part)
        if part is _MISSING:
            raise CheckpointError(f"The checkpoint at {self.location} holds no {'/'.join(keys)}.")
        if not lenient and (unloadable := pickles.find_unloadable(part)):
            raise CheckpointError(
                f"The {'/'.join(keys)} of the checkpoint at {self.location} cannot be loaded: "
                f"{unloadable.reason}."
            )
        return part

    def check(self) -> None:
        """Raise unless all that was saved is there, and undamaged."""
        with self._open(self.manifest()["arrays"]) as file, zipfile.ZipFile(file) as arrays:
            if damaged := arrays.testzip():
                raise ValueError(f"{damaged} fails its checksum")

    def manifest(self) -> dict[str, Any]:
        if self.filesystem.get_file_info(self.path).type != pyarrow.fs.FileType.Directory:
            raise CheckpointError(f"There is no checkpoint folder at {self.location}.")
        manifest = None
        if self.has_manifest:
            with self._open(MANIFEST) as file:
                manifest = json.loads(file.read())
        if not isinstance(manifest, dict) or manifest.get("format") != FORMAT:
            raise CheckpointError(
                f"{self.location} is not a checkpoint of {FORMAT}: it has no such {MANIFEST}. "
                "Give the folder that save() returned, or one of Tune's checkpoint_* folders."
            )
        if manifest["version"] > VERSION:
            raise NewerFormatError(
                f"The checkpoint at {self.location} has format version {manifest['version']}, and "
                f"this release reads up to {VERSION}. Upgrade {FORMAT}."
            )
        return manifest

    def _at(self, name: str) -> str:
        return f"{self.path}/{name}"

    @contextlib.contextmanager
    def _write(self, name: str) -> Iterator[Any]:
        with self.filesystem.open_output_stream(partial := self._at(f"{name}.partial")) as file:
            yield file
        self.filesystem.move(partial, self._at(name))

    @contextlib.contextmanager
    def _open(self, name: str) -> Iterator[Any]:
        try:
            with self.filesystem.open_input_file(self._at(name)) as file:
                yield file
        except (OSError, EOFError, ValueError, zipfile.BadZipFile) as error:
            raise CheckpointError(
                f"The checkpoint at {self.location} is truncated or damaged: {name}: {error}. "
                "Copy it again, or use an earlier one."
            ) from None


_CONTROLLER_NAMES = {cls: name for name, cls in CONTROLLERS.items()}
_SPACE_ARGUMENTS = {
    spaces.Box: lambda s: {"low": s.low, "high": s.high, "dtype": s.dtype.name},
    spaces.Discrete: lambda s: {"n": s.n, "start": s.start},
    spaces.MultiDiscrete: lambda s: {"nvec": s.nvec, "start": s.start, "dtype": s.dtype.name},
    spaces.MultiBinary: lambda s: {"n": s.n},
    spaces.Tuple: lambda s: {"spaces": s.spaces},
    spaces.Dict: lambda s: {"spaces": list(s.items())},
}


def _encode(value: Any, arrays: dict[str, Any]) -> Any:
    """JSON for `value`. What JSON lacks becomes {"$": kind, "is": ...}; only code is pickled."""

    def tagged(kind: str, body: Any) -> dict[str, Any]:
        return {"$": kind, "is": _encode(body, arrays)}

    if isinstance(value, np.generic):
        value = value.item()
    if isinstance(value, float) and not math.isfinite(value):
        return tagged("float", str(value))
    if value is None or type(value) in (bool, int, float, str):
        return value
    if isinstance(value, np.ndarray) and value.dtype != object:
        arrays[key := str(len(arrays))] = value
        return tagged("array", key)
    if isinstance(value, (list, deque)):
        return [_encode(item, arrays) for item in value]
    if type(value) is tuple:
        return tagged("tuple", list(value))
    if isinstance(value, dict):
        if all(type(key) is str and key != "$" for key in value):
            return {key: _encode(item, arrays) for key, item in value.items()}
        return tagged("dict", [list(pair) for pair in value.items()])
    if type(value) in _CONTROLLER_NAMES:
        return tagged("controller", [_CONTROLLER_NAMES[type(value)], vars(value)])
    if type(value) in _SPACE_ARGUMENTS:
        return tagged("space", [type(value).__name__, _SPACE_ARGUMENTS[type(value)](value)])
    return tagged("pickle", np.frombuffer(pickles.dumps(value), np.uint8))


def _decode(value: Any, arrays: Mapping[str, np.ndarray], *, python: str) -> Any:
    if isinstance(value, list):
        return [_decode(item, arrays, python=python) for item in value]
    if not isinstance(value, dict):
        return value
    if "$" not in value:
        return {key: _decode(item, arrays, python=python) for key, item in value.items()}
    decoders: dict[str, Any] = {
        "float": float,
        "array": arrays.__getitem__,
        "tuple": tuple,
        "dict": dict,
        "space": lambda body: getattr(spaces, body[0])(**body[1]),
        "controller": lambda body: CONTROLLERS[body[0]](**body[1]),
        "pickle": lambda data: pickles.loads(data.tobytes(), python=python),
    }
    return decoders[value["$"]](_decode(value["is"], arrays, python=python))
