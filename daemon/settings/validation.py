"""Turns what is wrong with a group of settings into one line that repeats none of their values."""

from collections.abc import Iterable, Mapping
from difflib import get_close_matches
from typing import Any, TypeVar

from pydantic import ValidationError
from pydantic_core import ErrorDetails

from twinless.daemon.settings.config import MOVE_TO_TOP, NAME_RULE, Config, Job, Limits, Tls
from twinless.daemon.tables.spec import Settings
from twinless.protocol.errors import InputError

S = TypeVar("S", bound=Settings)

_SECTIONS: dict[str, type[Settings]] = {"tls": Tls, "cluster_tls": Tls, "limits": Limits}
#: Settings with several forms, for which pydantic would list a complaint about each form.
_FORMS = {
    "id": "a column's name, or a list of them",
    "footer": "a count of lines, their first words, or a list of first words",
    "keep": '"first", "last", { greatest = "COLUMN" } or { least = "COLUMN" }',
    "clean": '"text", "none", "case", "accents", "words", "digits", "number", "date", '
    '{ number = "," }, { date = "%d/%m/%Y" } or { phone = "GB" }, or a list of these',
}
_REMEDIES = {
    "match": 'choose "ordered" (compare column by column) or "unordered" (in any position)',
    "id": "name the column that holds the row IDs",
    "source": "give a file's path or a database URL",
}
_EXPECTED = {
    "tuple_type": "a list, in [ ]",
    "dict_type": "a table of settings",
    "model_type": "a table of settings",
    "string_type": "text, in quotes",
    "path_type": "a path, in quotes",
}


def validate(model: type[S], settings: Mapping[str, Any]) -> S:
    try:
        return model.model_validate(settings)
    except ValidationError as error:
        raise InputError(_explain(model, min(error.errors(), key=_vagueness))) from None


def _vagueness(fault: ErrorDetails) -> int:
    """Ranks the faults, so that the one nearest to the cause is shown."""
    if fault["type"] == "value_error":  # in our own words, about the form that was meant
        return 0
    # A misspelt setting is also a missing one, and the spelling is the cause.
    return 1 if fault["type"] == "extra_forbidden" else 2


def did_you_mean(word: str, choices: Iterable[str]) -> str:
    """A question that names the nearest choice, or nothing if none is near."""
    near = get_close_matches(word.lower(), list(choices), n=1)
    return f"did you mean {near[0]}?" if near else ""


def _explain(model: type[Settings], fault: ErrorDetails) -> str:
    path = [part for part in fault["loc"] if isinstance(part, str) and part != "[key]"]
    message = fault["msg"].removeprefix("Value error, ")
    if not path:  # a fault between settings
        return message
    depth = 0
    if model is Config and len(path) > 2 and path[0] == "jobs":
        model, depth = Job, 2
    elif model is Config and len(path) > 1 and path[0] in _SECTIONS:
        model, depth = _SECTIONS[path[0]], 1
    setting, kind = path[depth], fault["type"]

    if setting not in model.model_fields:
        text = f"unknown setting; {_advice(model, setting, fault['input'])}"
    elif setting == "peers" and path[-1] != setting and path[-1] in Config.model_fields:
        text = f"this is no peer; {MOVE_TO_TOP}"
    elif kind == "missing" and len(path) == depth + 1:
        text = f"not set; {_REMEDIES.get(setting, 'add this setting')}"
    elif setting in _FORMS and kind != "dict_type":
        path = path[: depth + (2 if setting == "clean" else 1)]
        text = message if kind == "value_error" else f"should be {_FORMS[setting]}"
    elif kind == "string_pattern_mismatch":
        text = f"a name should be {NAME_RULE}"
    elif kind in _EXPECTED:
        text = f"should be {_EXPECTED[kind]}"
    else:
        text = (
            message.removeprefix("Input ").removeprefix("Tuple ").replace(" after validation", "")
        )
    return f"{'.'.join(path)}: {text}"


def _advice(model: type[Settings], setting: str, value: object) -> str:
    if isinstance(value, str) and value.startswith("twinless1"):
        return "a peer's key belongs in the section [peers]"
    if model is not Config and setting in Config.model_fields:
        return MOVE_TO_TOP
    if model is Config and setting in Job.model_fields:
        return "move it into a [jobs.NAME] section"
    return did_you_mean(setting, model.model_fields) or (
        f"the settings here are {', '.join(model.model_fields)}"
    )
