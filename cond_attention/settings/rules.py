"""What a setting may be. A model gives its fields one of the types below, or a rule of its own."""

import math
from collections.abc import Callable, Sequence
from typing import Annotated, Any, NamedTuple

from cond_attention.errors import InputError, suggest


class Rule(NamedTuple):
    wanted: str
    holds: Callable[[Any], bool]
    choices: Sequence[str] = ()


def one_of(*choices: str) -> Rule:
    return Rule(f"one of {', '.join(filter(None, choices))}", choices.__contains__, choices)


ABOVE_0 = Rule("above 0", lambda x: x > 0)
BELOW_1 = Rule("from 0 to below 1", lambda x: x < 1)
_WHOLE = Rule(
    "one or more whole numbers above 0",
    lambda xs: bool(xs) and all(isinstance(x, int) and x > 0 for x in xs),
)

Count = Annotated[int, ABOVE_0]
Counts = Annotated[Sequence[int], _WHOLE]
Positive = Annotated[float, ABOVE_0]
Share = Annotated[float, BELOW_1]


def check_value(key: str, value: Any, like: Any, rule: Rule | None) -> None:
    if not isinstance(value, int | float if isinstance(like, float) else type(like)):
        raise InputError(f"{key} is {value!r}; give a value like {like!r}.")
    if isinstance(value, int | float) and not 0 <= value < math.inf:
        raise InputError(f"{key} is {value!r}; it must be finite and not negative.")
    if rule and not rule.holds(value):
        hint = f"; {suggest(str(value), rule.choices)}" if rule.choices else "."
        raise InputError(f"{key} is {value!r}; it must be {rule.wanted}{hint}")
