"""The folder that a local run's results go to."""

import json
import os
import re
import shutil
import tempfile
import unicodedata
from collections.abc import Iterable, Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from twinless.daemon.local.jobs import JOB
from twinless.daemon.report import Summary
from twinless.daemon.tables.spec import TableSpec
from twinless.protocol.errors import InputError

#: The folder for a dry run's results, inside that for a real run's.
DRY_RUN = "dry-run"
#: The leader's are at the top too.
_TOP_FILES = ("groups.csv", "plan.csv", "summary.json")
_OUTPUT = r"(kept|removed|aligned)\.[^/\0]+|(groups|plan)\.csv|report\.html|samples\.json"
_PARTYS_FILE = re.compile(rf"(?!\.\.?/)[^/\0]+/({_OUTPUT})")


def check_names(tables: Mapping[str, TableSpec]) -> None:
    for party in tables:
        if party in ("", ".", "..", DRY_RUN, *_TOP_FILES) or "/" in party or not _is_text(party):
            raise InputError(f"{party!r} cannot name a party's folder. Choose another name.")


def check_room(
    tables: Mapping[str, TableSpec], out: Path, protect: Path | None = None, dry_run: bool = False
) -> None:
    """Refuse now what would stop the results half way into `out`, or overwrite a user's file."""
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
    sources = [spec.path for spec in tables.values() if not spec.is_database]
    for given in filter(None, (*sources, protect)):
        path = given.resolve()
        if any(folder.is_relative_to(path) for folder in folders):
            raise InputError(f"the results would go inside {given}. Choose another folder.")
        among_outputs = path.parent in folders and re.fullmatch(_OUTPUT, path.name)
        if among_outputs or path in [(out / name).resolve() for name in _TOP_FILES]:
            raise InputError(f"the results would overwrite {given}. Choose another folder.")
    names = ["summary.json", "plan.csv" if dry_run else "groups.csv"]
    for party, spec in tables.items():  # the likely names; `deliver` checks the real ones
        rows = () if dry_run or spec.is_database else ("kept", "removed")
        names += [f"{party}/report.html", *(f"{party}/{it}{spec.path.suffix}" for it in rows)]
    _check_replaceable(names, out)


def _check_replaceable(names: Iterable[str], out: Path) -> None:
    earlier = _listed(out)
    for name in names:
        if name not in earlier and os.path.lexists(out / name):
            raise InputError(
                f"the results could overwrite {out / name}, which is not from an earlier run. "
                "Move it, or choose another folder."
            )


@contextmanager
def scratch_in(out: Path) -> Iterator[Path]:
    """A private folder; inside `out`, so that results can be renamed into place.

    Folders made on the way to it go again, unless they have got results.
    """
    with ExitStack() as stack:
        for folder in (*reversed(out.parents), out):
            if not folder.exists():
                folder.mkdir(exist_ok=True)
                stack.callback(_remove_if_empty, folder)
        name = stack.enter_context(tempfile.TemporaryDirectory(prefix=".twinless-", dir=out))
        yield Path(name).absolute()


def deliver(
    summary: Summary, made: Mapping[str, Path], tables: Mapping[str, TableSpec], out: Path
) -> None:
    """Move the files that each party `made` to `out`, in place of an earlier run's."""
    files: dict[str, Path] = {}
    for party, folder in made.items():
        for path in sorted(folder.iterdir()):
            if path.name == "summary.json":
                continue
            if path.name in _TOP_FILES and party == summary.party:
                files[path.name] = Path(shutil.copy(path, folder.parent))
            files[f"{party}/{path.name}"] = path
    _check_replaceable(["summary.json", *files], out)  # only now are the exact names known
    listed = (out / name for name in _listed(out) if _PARTYS_FILE.fullmatch(name))
    earlier = [path for path in listed if path.is_file()]
    for name, path in files.items():
        (out / name).parent.mkdir(mode=0o750, exist_ok=True)
        shutil.move(path, out / name)
    # One run's results may be the next one's sources.
    wanted = [*(out / name for name in files), *(spec.path for spec in tables.values())]
    for path in earlier:
        if not any(other.exists() and path.samefile(other) for other in wanted):
            path.unlink()
            _remove_if_empty(path.parent)
    summary.output = str(out)
    fields = summary.model_dump(mode="json", exclude_none=True) | {"files": list(files)}
    text = json.dumps(fields, indent=2, ensure_ascii=False)
    (out / "summary.json").write_text(text + "\n", encoding="utf-8")


def _listed(out: Path) -> set[str]:
    """The files that an earlier run wrote in `out`. Any other file there is the user's."""
    with suppress(OSError, ValueError, KeyError, TypeError):
        summary = json.loads((out / "summary.json").read_bytes())
        if summary["job"] == JOB:
            return {"summary.json", *map(str, summary["files"])}
    return set()


def _remove_if_empty(folder: Path) -> None:
    with suppress(OSError):
        folder.rmdir()


def _is_text(name: str) -> bool:
    """No control character, and no byte that is not UTF-8."""
    return all(unicodedata.category(char) not in ("Cc", "Cs") for char in name)
