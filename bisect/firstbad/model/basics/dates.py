"""Dates as users give them, turned into moments in UTC."""

from datetime import UTC, date, datetime, time, timedelta

from firstbad.model.errors import BadInput


def end_of(when: str | date, what: str) -> datetime:
    """Return the midnight UTC that ends a day, or a moment as it stands. Errors name `what`."""
    moment = _moment(when, what)
    return moment if isinstance(moment, datetime) else _midnight(moment + timedelta(days=1))


def start_of(when: str | date, what: str) -> datetime:
    moment = _moment(when, what)
    return moment if isinstance(moment, datetime) else _midnight(moment)


def _moment(when: str | date, what: str) -> date:
    if isinstance(when, str):
        text = when.strip()
        try:
            if text.lower() == "today":
                return datetime.now(UTC).date()
            when = date.fromisoformat(text) if len(text) <= 10 else datetime.fromisoformat(text)
        except ValueError:
            raise BadInput(
                f"{what} must be a date such as 2024-05-19, or today, not {text!r}."
            ) from None
    if not 1 < when.year < 9999:
        raise BadInput(f"{what} must be a date such as 2024-05-19, or today, not {when}.")
    if isinstance(when, datetime):
        return when.astimezone(UTC) if when.tzinfo else when.replace(tzinfo=UTC)
    return when


def _midnight(day: date) -> datetime:
    return datetime.combine(day, time(), UTC)
