"""The list of commands, and the options that may stand before a command's name."""

from typing import Annotated

import typer

from twinless.daemon.cli import consent, demo, history, local, party, runs, sandbox, setup
from twinless.daemon.cli.options import DEFAULT_CONFIG, ConfigFile, Json

app = typer.Typer(
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
)
for command in (
    demo.demo,
    local.local,
    setup.init,
    party.check,
    party.serve,
    runs.run,
    consent.approve,
    history.status,
    history.explain,
    runs.cancel,
    consent.undo,
    runs.removals,
    setup.broker_config,
    sandbox.sandbox,
):
    app.command()(command)


@app.callback(
    invoke_without_command=True,
    epilog="Start with `twinless demo`. Exit status: 0 done, 1 failed, 2 bad usage or input, "
    "3 a party must act.",
)
def twinless(
    context: typer.Context,
    config: ConfigFile = DEFAULT_CONFIG,
    as_json: Json = False,
    version: Annotated[bool, typer.Option("--version", help="Print the version.")] = False,
) -> None:
    """Remove the rows that are duplicates across several organisations' columns, while each
    organisation keeps its values to itself.
    """
    if version:
        from importlib import metadata

        print(f"twinless {metadata.version('twinless')}")
        raise typer.Exit
    if context.invoked_subcommand is None:
        typer.echo(context.get_help(), err=True)
        raise typer.Exit(2)
    context.default_map = {context.invoked_subcommand: {"config": config, "as_json": as_json}}
