"""Classes and functions that are named by their dotted paths, as YAML has to."""

import pkgutil
from typing import Any


def located(option: str, path: str) -> Any:
    """What "module.name" or "module:name" names."""
    try:
        return pkgutil.resolve_name(path)
    except (ImportError, AttributeError, ValueError) as error:
        raise ValueError(
            f"{option}: {path!r} cannot be imported ({error}). Write module.name, for a module in "
            "the current folder or an installed one."
        ) from None


def is_dotted(value: Any) -> bool:
    parts = value.replace(":", ".").split(".") if isinstance(value, str) else []
    return len(parts) > 1 and all(part.isidentifier() for part in parts)
