"""A case's `discount` and `discount_rate`, neither of which may pass for the other."""

import re
from typing import Annotated, Any

from pydantic import BeforeValidator, Field

from ibe_opt.case.fields import Share
from ibe_opt.strictness import is_strict

_NUMBER = re.compile(r"(\d+\.?\d*|\.\d+)([eE][-+]?\d{1,2})?\s*(%?)")
_LEAST_FACTOR = 0.1
# Above this, a rate without a percent sign is more likely a factor, or a number of percent.
_MOST_BARE_RATE = 0.5


def _read(value: Any) -> tuple[float, bool] | None:
    """A number from 0, and whether it was written in percent."""
    if not (match := _NUMBER.fullmatch(text := str(value).strip())):
        return None
    return float(text.removesuffix("%")) / (100 if match[3] else 1), bool(match[3])


def _no_rate(value: Any) -> Any:
    number, in_percent = _read(value) or (0.0, False)
    if in_percent or number > 1:
        raise ValueError(
            f"cannot be {value}. Give a factor less than or equal to 1, or for a rate write "
            f"`discount_rate: {100 * number if in_percent else number:.12g}%` in its place."
        )
    if 0 < number < _LEAST_FACTOR and is_strict():
        raise ValueError(
            f"is {value}, which looks like a rate: as a factor it leaves {100 * number:.3g}% of a reward after one "
            f"step. Write `discount_rate: {value}` in its place, or `discount_rate: {100 / number - 100:.12g}%` if "
            "that factor is meant."
        )
    return value


def _rate(value: Any) -> float | str:
    if (read := _read(value)) is None:
        raise ValueError(f"cannot be {value!r}. Give a rate from 0, such as 0.035 or 3.5%.")
    number, in_percent = read
    if not in_percent and number > _MOST_BARE_RATE:
        meant = f"`discount: {value}` for a factor" if number < 1 else f"`discount_rate: {value}%`"
        raise ValueError(
            f"is {value}, which would be {100 * number:.12g}% a step. Write {meant}, or "
            f"`discount_rate: {100 * number:.12g}%` if that rate is meant."
        )
    return str(value) if in_percent else number


def factor_of(rate: Any) -> float:
    """The discount factor of a checked `Rate`."""
    read = _read(rate)
    assert read is not None
    return 1 / (1 + read[0])


Discount = Annotated[Share, BeforeValidator(_no_rate)]
Rate = Annotated[Annotated[float, Field(ge=0)] | str, BeforeValidator(_rate)]
