"""The folder that a local run's results go to."""

import json
import os
import re
import shutil
import tempfile
import unicodedata
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from twinless.daemon.report import Summary
from twinless.daemon.tables.spec import TableSpec
from twinless.protocol.errors import InputError

_LEADERS_FILES = ("groups.csv", "summary.json")
_PARTYS_FILE = re.compile(r"(?!\.\.?/)[^/\0]+/(kept|removed)\.[^/\0]+")


def check_names(tables: Mapping[str, TableSpec]) -> None:
    for party in tables:
        if party in ("", ".", "..", *_LEADERS_FILES) or "/" in party or not _is_text(party):
            raise InputError(f"{party!r} cannot name a party's folder. Choose another name.")


def check_room(tables: Mapping[str, TableSpec], out: Path) -> None:
    """Refuse now what would stop the results half way into `out`, or cost a source."""
    if not _is_text(str(out)):
        raise InputError(f"the path {str(out)!r} is not plain UTF-8 text. Choose another folder.")
    folders = [out / party for party in tables]
    for folder in (out, *folders):
        nearest = next(place for place in (folder, *folder.parents) if os.path.lexists(place))
        if not nearest.is_dir():
            raise InputError(f"{nearest} is not a folder. Choose another place for the results.")
        if not os.access(nearest, os.W_OK | os.X_OK):
            raise InputError(f"cannot write in {nearest}. Choose another place for the results.")
    folders = [folder.resolve() for folder in folders]
    for spec in tables.values():
        path = spec.path.resolve()
        if any(folder.is_relative_to(path) for folder in folders):
            raise InputError(f"the results would go inside {spec.source}. Choose another folder.")
        among_outputs = path.parent in folders and path.name.startswith(("kept.", "removed."))
        if among_outputs or path in [(out / name).resolve() for name in _LEADERS_FILES]:
            raise InputError(f"the results would overwrite {spec.source}. Choose another folder.")


@contextmanager
def scratch_in(out: Path | None) -> Iterator[Path]:
    """A private folder; inside `out`, so that results can be renamed into place.

    Folders made on the way to it go again, unless they have got results.
    """
    with ExitStack() as stack:
        for folder in (*reversed(out.parents), out) if out else ():
            if not folder.exists():
                folder.mkdir(exist_ok=True)
                stack.callback(_remove_if_empty, folder)
        name = stack.enter_context(tempfile.TemporaryDirectory(prefix=".twinless-", dir=out))
        yield Path(name).absolute()


def deliver(
    summary: Summary, made: Mapping[str, Path], tables: Mapping[str, TableSpec], out: Path
) -> None:
    """Move the files that each party `made` to `out`, in place of an earlier run's."""
    earlier, files = _listed(out), []
    for party, folder in made.items():
        (out / party).mkdir(mode=0o750, exist_ok=True)
        for path in sorted(folder.iterdir()):
            if path.name != "summary.json":
                files.append(path.name if path.name in _LEADERS_FILES else f"{party}/{path.name}")
                shutil.move(path, out / files[-1])
    # One run's results may be the next one's sources.
    wanted = [*(out / name for name in files), *(spec.path for spec in tables.values())]
    for path in earlier:
        if not any(other.exists() and path.samefile(other) for other in wanted):
            path.unlink()
            _remove_if_empty(path.parent)
    summary.output = str(out)
    fields = summary.model_dump(mode="json", exclude_none=True) | {"files": files}
    text = json.dumps(fields, indent=2, ensure_ascii=False)
    (out / "summary.json").write_text(text + "\n", encoding="utf-8")


def _listed(out: Path) -> set[Path]:
    """The parties' files that an earlier run wrote. Any other file there is the user's."""
    try:
        names = json.loads((out / "summary.json").read_bytes())["files"]
        return {out / n for n in names if _PARTYS_FILE.fullmatch(n) and (out / n).is_file()}
    except (OSError, ValueError, KeyError, TypeError):
        return set()


def _remove_if_empty(folder: Path) -> None:
    with suppress(OSError):
        folder.rmdir()


def _is_text(name: str) -> bool:
    """No control character, and no byte that is not UTF-8."""
    return all(unicodedata.category(char) not in ("Cc", "Cs") for char in name)
