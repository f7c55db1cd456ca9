"""Numbers and settings in plain words."""

from collections import defaultdict
from collections.abc import Iterable, Sequence

from twinless.daemon.settings.config import Job
from twinless.daemon.tables.spec import (
    Cleaning,
    DateCleaning,
    Greatest,
    Least,
    NumberCleaning,
    PhoneCleaning,
    Step,
    fold_name,
    kind_of,
)

_IGNORED = {"case": ["letter case"], "accents": ["accents"], "words": ["punctuation", "word order"]}
_KINDS = {
    "text": "as text",
    "none": "exactly as written",
    "digits": "by its digits alone",
    "number": "as a number",
    "date": "as a date",
}


def count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def listed(names: Iterable[str]) -> str:
    *others, last = names
    return f"{', '.join(others)} and {last}" if others else last


def share(part: int, whole: int) -> str:
    """Never 0% of something, nor 100% of less than all."""
    if 0 < part < whole / 1000:
        return "under 0.1%"
    if whole * 0.999 < part < whole:
        return "over 99.9%"
    return f"{part / max(whole, 1):.1%}".replace(".0%", "%")


def source(job: Job) -> str:
    """Never a database's URL, which may hold a password."""
    if job.is_database:
        return f"the database table {job.table}"
    return f"{job.source}, sheet {job.sheet}" if job.sheet else job.source


def keep(job: Job) -> str:
    match job.keep:
        case Greatest(greatest=column):
            return f"The one with the greatest {column}"
        case Least(least=column):
            return f"The one with the least {column}"
    return f"The {job.keep} in the source"


def columns(job: Job, compared: Sequence[str]) -> dict[str, list[str]]:
    """The columns, by the way in which they are compared."""
    cleanings = {fold_name(name): _chain(it) for name, it in job.clean.items()}
    bags: dict[str, str] = {}
    if job.match == "ordered":
        for name, members in job.bags.items():
            bags |= dict.fromkeys(map(fold_name, members), f"; in any order (bag “{name}”)")
        for name, bag in job.shared_bags.items():
            where = f"; in any order (bag “{name}”, shared with {listed(bag.peers)})"
            bags |= dict.fromkeys(map(fold_name, bag.columns), where)
    ways = defaultdict(list)
    for name in compared:
        way = cleanings.get(fold_name(name), _KINDS["text"]) + bags.get(fold_name(name), "")
        ways[way[0].upper() + way[1:]].append(name)
    return ways


def _chain(cleaning: Cleaning) -> str:
    ways = [_step(step) for step in cleaning if kind_of(step) not in _IGNORED]
    if ignored := [what for step in cleaning for what in _IGNORED.get(kind_of(step), ())]:
        ways.append(f"ignoring {listed(ignored)}")
    return "; ".join(ways)


def _step(step: Step) -> str:
    match step:
        case DateCleaning(date=formats):
            return f"as a date ({' or '.join(formats)})"
        case NumberCleaning(number=mark):
            return f"as a number with a decimal {'comma' if mark == ',' else 'point'}"
        case PhoneCleaning(phone=region):
            return f"as a phone number ({region} if it has no country code)"
    return _KINDS[step]
