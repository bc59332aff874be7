"""Rules that validate the values of settings.

A model annotates each field with one of the types below, or with a rule of its own.
"""

import math
from collections.abc import Callable, Sequence
from typing import Annotated, Any, NamedTuple

from cond_attention.errors import InputError, suggest


class Rule(NamedTuple):
    """A condition that a setting's value must meet."""

    requirement: str  # Completes the error message "it must be ...".
    holds: Callable[[Any], bool]
    choices: Sequence[str] = ()  # The allowed values, from which the error suggests the nearest.


def one_of(*choices: str) -> Rule:
    return Rule(f"one of {', '.join(filter(None, choices))}", choices.__contains__, choices)


ABOVE_0 = Rule("above 0", lambda x: x > 0)
BELOW_1 = Rule("from 0 to below 1", lambda x: x < 1)
_POSITIVE_INTEGERS = Rule(
    "one or more whole numbers above 0",
    lambda values: bool(values) and all(isinstance(x, int) and x > 0 for x in values),
)

Count = Annotated[int, ABOVE_0]
Counts = Annotated[Sequence[int], _POSITIVE_INTEGERS]
Positive = Annotated[float, ABOVE_0]
Share = Annotated[float, BELOW_1]


def check_value(key: str, value: Any, example: Any, rule: Rule | None) -> None:
    """Raises `InputError` unless the value has the type of `example` and meets the rule.

    An int may stand for a float. Every number must also be finite and not negative.
    """
    expected_type = int | float if isinstance(example, float) else type(example)
    if not isinstance(value, expected_type):
        raise InputError(f"{key} is {value!r}; give a value like {example!r}.")
    if isinstance(value, int | float) and not 0 <= value < math.inf:
        raise InputError(f"{key} is {value!r}; it must be finite and not negative.")
    if rule and not rule.holds(value):
        hint = f"; {suggest(str(value), rule.choices)}" if rule.choices else "."
        raise InputError(f"{key} is {value!r}; it must be {rule.requirement}{hint}")
