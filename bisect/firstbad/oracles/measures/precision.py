"""Tell how precisely a number was given, and how far two may be apart and still be the same.

`0.25` alone does not say whether it was rounded, or has only lost its zeros. The other numbers in
its column do: those of its series, or those in its place on lines that look alike.
"""

import math
from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

_SINGLE, _DOUBLE, _ZERO = 1e-5, 1e-6, 1e-12
"""What rounding may do to numbers of single and of double precision, and near zero."""
_RARE = 0.1
"""If so few of a column's numbers have more digits than before, it is they that have changed."""


class Number(float):
    __slots__ = ("digits", "unit")
    digits: int
    """The significant ones that were written."""
    unit: float
    """What the last digit that it was given is worth, or 0 if it is exact."""


class Format(NamedTuple):
    """The most that a column shows. It may have been rounded to either."""

    decimals: int
    digits: int
    is_rounded: bool = True


def formats(columns: Sequence[Sequence[str]]) -> list[Format]:
    """Find the format of one column in each of several runs."""
    counts = [Counter(column) for column in columns]
    written = {token: _written(token) for count in counts for token in count}
    own = [_format({t: one for t in count if (one := written[t])}) for count in counts]
    finest = max(range(len(own)), key=lambda run: own[run][:2])

    fine, shown = own[finest], Counter[Format]()
    if len({*own}) > 1:
        for token, times in counts[finest].items():
            if one := written[token]:
                shown[one] += times

    def settled(coarse: Format) -> Format:
        """Count the numbers that show more digits, among those that the finer format lets."""
        could = do = 0
        for one, times in shown.items():
            size = one.digits - one.decimals
            places, more = (min(f.decimals, f.digits - size) for f in (coarse, fine))
            if more > places:
                could, do = could + times, do + times * (one.decimals > places)
        if do >= _RARE * could:
            return coarse
        return Format(fine.decimals, max(coarse.digits, fine.digits), fine.is_rounded)

    return [*map(settled, own)]


def number(token: str, column: Format) -> Number:
    """Read a finite number."""
    value = Number(token)
    value.digits, value.unit = column.digits, 0.0
    if column.is_rounded:
        size = math.floor(math.log10(abs(value))) + 1 if value else -400
        value.unit = 10.0 ** min(max(-column.decimals, size - column.digits), 300)
    return value


def rounding(one: Number, other: Number, tolerance: float | None) -> float:
    """Return the largest gap between two numbers that is no change."""
    size = max(abs(one), abs(other))
    fine, coarse = sorted((one.unit, other.unit))
    is_like = not fine or fine == coarse
    printing = 0.0 if fine == coarse else (fine + coarse) * 0.500001
    if tolerance is not None:
        return tolerance * size + printing
    if one.is_integer() and other.is_integer() and coarse <= 1:
        return 0.0
    is_single = (max if is_like else min)(one.digits, other.digits) <= 9
    is_single = is_single or all(math.frexp(n)[0] * 2**24 % 1 == 0 for n in (one, other))
    arithmetic = max((_SINGLE if is_single else _DOUBLE) * size, _ZERO)
    # A number that was rounded for print may flip its last digit, unless it has only a few.
    flip = 1.01 * coarse if is_like and size >= 999.9 * coarse else 0.0
    return max(arithmetic + printing, flip)


def _written(token: str) -> Format | None:
    mantissa, _, exponent = token.lower().lstrip("+-").partition("e")
    whole, _, fraction = mantissa.partition(".")
    if not (whole + fraction).isdecimal() or len(exponent) > 5:
        return None
    decimals = len(fraction) - int(exponent or 0)
    # With four digits, a whole number may be what `.4g` has left of a fraction.
    is_whole = not exponent and (fraction == "0" or (not fraction and len(whole) < 4))
    return Format(decimals, len((whole + fraction).lstrip("0")), not is_whole)


def _format(written: dict[str, Format]) -> Format:
    """Small whole numbers are exact, and so is a setting such as 0.5 or 1e-4."""
    shown = [one.digits for one in written.values() if one.is_rounded]
    is_rounded = bool(shown) and (max(shown) != 1 or len(written) > 2)
    decimals = max((one.decimals for one in written.values()), default=0)
    return Format(decimals, max((one.digits for one in written.values()), default=0), is_rounded)
