"""Commands that prepare a party or a broker."""

import os
import re
from importlib import resources
from pathlib import Path
from string import Template
from typing import Annotated

import typer

from twinless.daemon.cli.options import DEFAULT_CONFIG, ConfigFile, Json
from twinless.daemon.cli.terminal import print_json, tell
from twinless.protocol.errors import InputError
from twinless.protocol.parties import NAME_PATTERN


def init(
    name: Annotated[str, typer.Argument(metavar="NAME", help="What peers call this party.")],
    folder: Annotated[
        Path, typer.Option("--dir", metavar="DIR", help="Where to write the two files.")
    ] = Path(),
    as_json: Json = False,
) -> None:
    """Make a party's key and configuration.

    Writes NAME.key and twinless.toml, and overwrites nothing. Prints the public key, which is
    for the peers.
    """
    from twinless.daemon.settings.config import NAME_RULE
    from twinless.protocol.crypto.identity import SecretKey

    if not re.fullmatch(NAME_PATTERN, name):
        raise InputError(f"a party's name should be {NAME_RULE}.")
    key_file, config_file = folder / f"{name}.key", folder / DEFAULT_CONFIG
    for path in (key_file, config_file):
        if os.path.lexists(path):
            raise InputError(f"{path} exists, and `init` overwrites nothing. Choose another --dir.")
    key = SecretKey.generate()
    template = Template(resources.files(__package__).joinpath("template.toml").read_text())
    peer = "bank" if name == "shop" else "shop"
    try:
        folder.mkdir(parents=True, exist_ok=True)
        _create(key_file, key.reveal() + "\n")
    except OSError as error:
        cause = "Not a directory" if isinstance(error, FileExistsError) else error.strerror
        raise InputError(f"cannot write in {folder} ({cause}). Choose another --dir.") from None
    _create(config_file, template.safe_substitute(name=name, peer=peer, public_key=key.public))
    tell(
        f"Wrote {key_file} (keep it secret) and {config_file} (finish it, then run "
        "`twinless check`). Give your peers this public key:"
    )
    if as_json:
        files = {"key": str(key_file), "config": str(config_file)}
        print_json({"name": name, "public_key": str(key.public), **files})
    else:
        print(key.public)


def _create(path: Path, text: str) -> None:
    with os.fdopen(os.open(path, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600), "w") as file:
        file.write(text)


def broker_config(
    parties: Annotated[
        list[str] | None,
        typer.Argument(metavar="PARTY", help="By default, this party and its peers."),
    ] = None,
    vhost: Annotated[
        str, typer.Option(metavar="NAME", help="The virtual host that the parties share.")
    ] = "federation",
    control: Annotated[
        bool,
        typer.Option("--control", help="Add a virtual host PARTY-control, for `control_broker`."),
    ] = False,
    shovels: Annotated[
        list[str] | None,
        typer.Option(
            "--shovel",
            metavar="PEER=URL",
            help="Describe one party's own broker, with a shovel to this peer's. Once a peer.",
        ),
    ] = None,
    config: ConfigFile = DEFAULT_CONFIG,
    as_json: Json = False,
) -> None:
    """Print least-privilege RabbitMQ definitions.

    Each party gets a user that can write only to its own exchanges and read only its own queues.
    Its password comes from TWINLESS_PASSWORD_<PARTY> and is printed as a salted hash. A shovel's
    comes from TWINLESS_PASSWORD_<PARTY>_AT_<PEER> and is printed as it is: keep that output secret.
    """
    from twinless.daemon.broker.definitions import shared_definitions, shovel_definitions
    from twinless.daemon.settings.loading import load_config

    if not parties:
        settings = load_config(config, needs=[])
        parties = [settings.name] if shovels else [settings.name, *settings.peers]
    if not shovels:
        print_json(shared_definitions(parties, os.environ, vhost=vhost, control=control))
        return
    peers = dict(shovel.partition("=")[::2] for shovel in shovels)
    named = all(re.fullmatch(NAME_PATTERN, peer) for peer in peers)
    if len(parties) > 1 or len(peers) < len(shovels) or not named:
        raise InputError(
            "name the one party that owns the broker, and --shovel PEER=URL once a peer."
        )
    print_json(shovel_definitions(parties[0], peers, os.environ, vhost=vhost, control=control))
