"""How an option is declared, and the values that it may take."""

import dataclasses
import difflib
import math
from collections.abc import Callable, Collection
from itertools import pairwise
from numbers import Integral, Real
from typing import Any, NamedTuple

import numpy as np

from rllib_vdn_qmix.core.progress import Controller


class Rule(NamedTuple):
    """`wanted` says in words what `accepts` is true for."""

    wanted: str
    accepts: Callable[[Any], bool]
    names: Collection[str] = ()

    def __or__(self, other: Rule) -> Rule:
        either = f"{self.wanted} or {other.wanted}"
        return Rule(
            either, lambda v: self.accepts(v) or other.accepts(v), [*self.names, *other.names]
        )

    def check(self, option: str, value: Any) -> None:
        if not (isinstance(value, Controller) or self.accepts(value)):
            hint = suggestion(value, self.names) if isinstance(value, str) else ""
            raise ValueError(f"{option} must be {self.wanted}, not {value!r}.{hint}")


def suggestion(name: str, known: Collection[str]) -> str:
    lowered = {option.lower(): option for option in known}
    nearest = difflib.get_close_matches(name.lower(), lowered, n=1)
    return f" Did you mean {lowered[nearest[0]]!r}?" if nearest else ""


def _is_number(value: Any) -> bool:
    return isinstance(value, Real) and not isinstance(value, bool) and math.isfinite(value)


def between(low: float, high: float, *, above: bool = False) -> Rule:
    wanted = f"a number in {'(' if above else '['}{low}, {high}{')' if high == math.inf else ']'}"
    return Rule(wanted, lambda v: _is_number(v) and low <= v <= high and not (above and v == low))


def whole(low: int, high: float = math.inf) -> Rule:
    return Rule(
        f"a whole number of at least {low}" + (f" and at most {high}" if high < math.inf else ""),
        lambda v: isinstance(v, Integral) and _is_number(v) and low <= int(v) <= high,
    )


def one_of(names: Collection[Any]) -> Rule:
    wanted = " or ".join(map(repr, names))
    texts = [name for name in names if isinstance(name, str)]
    return Rule(wanted, lambda v: isinstance(v, (str, Integral)) and v in names, texts)


def subclass(base: type) -> Rule:
    return Rule(
        f"a subclass of {base.__name__}", lambda v: isinstance(v, type) and issubclass(v, base)
    )


def is_list(value: Any, item: Callable[[Any], bool]) -> bool:
    return isinstance(value, (list, tuple)) and all(map(item, value))


def schedule(rule: Rule) -> Rule:
    def accepts(points: Any) -> bool:
        pairs = is_list(
            points, lambda p: is_list(p, _is_number) and len(p) == 2 and rule.accepts(p[1])
        )
        return (
            pairs
            and bool(points)
            and points[0][0] == 0
            and all(a[0] < b[0] for a, b in pairwise(points))
        )

    return rule | Rule("[[step, such a number], ...] with steps that rise from 0", accepts)


AUTO = one_of(["auto"])
NONE = Rule("None", lambda value: value is None)
FLAG = Rule("True or False", lambda value: isinstance(value, (bool, np.bool_)))
NAME = Rule("a name", lambda value: isinstance(value, str))
CLASS = Rule("a class", lambda value: isinstance(value, type))
SHARE, POSITIVE = between(0, 1), between(0, math.inf, above=True)


def option(default: Any, rule: Rule, meaning: str) -> Any:
    """A dataclass field. Validation, `help()`, the command and the manual all read it."""
    return dataclasses.field(default=default, metadata={"rule": rule, "meaning": meaning})
