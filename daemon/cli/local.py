"""The command that plays every party on this machine."""

from pathlib import Path
from typing import Annotated, Any, Literal

import typer

from twinless.daemon.cli.options import DryRun, Json, finish
from twinless.daemon.local.errors import spelling_settings
from twinless.protocol.errors import InputError
from twinless.protocol.methods.names import DEFAULT_METHOD, MethodName

Texts = list[str] | None
Paths = list[Path] | None


def _aimed(name: str, value: str, text: str) -> Any:
    return typer.Option(name, metavar=value, help=text)


def _one_file(option: str, files: Paths) -> Path | None:
    """Typer would keep the last of several, and drop the others in silence."""
    if files and len(files) > 1:
        raise InputError(f"{option} takes one file, not {len(files)}. Put all the IDs in one.")
    return files[0] if files else None


@spelling_settings("command")
def local(
    files: Annotated[
        list[Path], typer.Argument(metavar="FILE", help="Two to eight: CSV, Parquet or xlsx.")
    ],
    id_columns: Annotated[list[str], _aimed("--id", "COLUMN[,...]", "* The row IDs.")],
    match: Annotated[
        Literal["ordered", "unordered"],
        typer.Option(
            metavar="MODE",
            help="ordered: compare column by column. unordered: values may swap places.",
        ),
    ],
    out: Annotated[
        Path | None, typer.Option(metavar="DIR", help="Where to write; optional in a dry run.")
    ] = None,
    columns: Annotated[
        Texts, _aimed("--columns", "COLUMN,...", "* What to compare; by default all but the ID.")
    ] = None,
    bags: Annotated[
        Texts, _aimed("--bag", "NAME=COLUMN,...", "* Columns whose values may swap places.")
    ] = None,
    clean: Annotated[
        Texts,
        _aimed(
            "--clean",
            "COLUMN=KIND",
            "* text, none, case, accents, words, digits, number[=MARK], date[=FORMAT] or "
            "phone=REGION. Repeat it to chain kinds.",
        ),
    ] = None,
    empty: Annotated[
        Texts, _aimed("--empty", "WORD,...", "* Words that mean no value, such as NA.")
    ] = None,
    encoding: Annotated[Texts, _aimed("--encoding", "NAME", "* If it is not UTF-8.")] = None,
    separator: Annotated[
        Texts, _aimed("--separator", "CHAR", "* What stands between cells; 'tab' for a tab.")
    ] = None,
    quote: Annotated[
        Texts, _aimed("--quote", "HOW", "* double, backslash, single or none.")
    ] = None,
    footer: Annotated[
        Texts, _aimed("--footer", "LINES|WORDS", "* Lines below the table, or first words of each.")
    ] = None,
    sheet: Annotated[Texts, _aimed("--sheet", "NAME", "* The sheet of a workbook.")] = None,
    keep: Annotated[
        str,
        typer.Option(
            metavar="RULE",
            help="Which row of a group stays, by the first file: first, last, greatest=COLUMN "
            "or least=COLUMN.",
        ),
    ] = "first",
    max_removed: Annotated[
        float | None,
        typer.Option(min=0, max=1, metavar="SHARE", help="Fail if more of a file would go."),
    ] = None,
    min_common: Annotated[
        float | None,
        typer.Option(
            min=0, max=1, metavar="SHARE", help="Fail if less of a file is common; 0 never fails."
        ),
    ] = None,
    blank_rows: Annotated[
        Literal["unique", "match"],
        typer.Option(
            metavar="HOW", help="Rows with no value in a file: unique, or they may match."
        ),
    ] = "unique",
    protect_files: Annotated[
        Paths, _aimed("--protect", "FILE", "Rows that never match: one ID a line.")
    ] = None,
    aligned: Annotated[
        bool, typer.Option("--aligned", help="Also write the kept common rows, in one order.")
    ] = False,
    id_files: Annotated[
        Paths, _aimed("--ids", "FILE", "Examine only these rows: one ID a line.")
    ] = None,
    method: Annotated[
        MethodName, typer.Option(metavar="NAME", help="oblivious or classic.")
    ] = DEFAULT_METHOD,
    align: Annotated[
        Literal["private", "open"], typer.Option(metavar="HOW", help="private or open.")
    ] = "private",
    dry_run: DryRun = False,
    as_json: Json = False,
) -> None:
    """Play every party on this machine, one for each file.

    A party is named after its file's stem, and the first leads. DIR/<party> gets kept and removed
    (in the file's own format), groups.csv and report.html. A dry run writes only in DIR/dry-run.

    An option marked * may be repeated. It is for every file that has its columns, or with
    PARTY: before its value for that party's file alone:

    \b
      twinless local bank.csv shop.csv --match ordered --out out \\
          --id bank:customer_id --id shop:client --clean phone=digits
    """
    from tempfile import TemporaryDirectory

    from twinless.daemon.cli.progress import show_progress
    from twinless.daemon.cli.summary import show_outcome
    from twinless.daemon.cli.table_options import table_specs
    from twinless.daemon.control.asking import summary_of
    from twinless.daemon.control.id_list import read_ids
    from twinless.daemon.local.run import run_local
    from twinless.daemon.local.stems import name_parties
    from twinless.daemon.workers.process import forking_from_here

    if out is None and not dry_run:
        raise InputError("missing option '--out'. Name a folder for the results, or add --dry-run.")
    protect, ids = _one_file("--protect", protect_files), _one_file("--ids", id_files)
    aimed = {
        "id": id_columns,
        "columns": columns,
        "bags": bags,
        "clean": clean,
        "empty": empty,
        "encoding": encoding,
        "separator": separator,
        "quote": quote,
        "footer": footer,
        "sheet": sheet,
    }
    tables = table_specs(name_parties(files), aimed, keep)
    named = None if ids is None else read_ids(ids, next(iter(tables.values())).id_columns)
    if protect is not None and not protect.is_file():
        raise InputError(f"--protect: there is no file {protect}. Save the IDs in one.")
    with forking_from_here(), TemporaryDirectory(prefix="twinless-") as unwanted:
        with show_progress() as show:
            run = run_local(
                tables,
                Path(out or unwanted).absolute(),
                match=match,
                ids=named,
                protect=protect and protect.absolute(),
                dry_run=dry_run,
                on_report=show,
                max_removed=max_removed,
                min_common=min_common,
                blank_rows=blank_rows,
                aligned=aligned,
                method=method,
                align=align,
            )
            report = finish(run)
        summary = summary_of(report)
        leaders = Path(summary.output or "", summary.party)
        if out is None:
            summary.output = None
        show_outcome(report, as_json, local=leaders)
