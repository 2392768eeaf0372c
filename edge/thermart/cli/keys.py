"""`thermart keys`: manage the keys that may connect to a station from another machine."""

from pathlib import Path
from typing import Annotated

import typer

from thermart.errors import ThermartError

app = typer.Typer()
_commands = typer.Typer(no_args_is_help=True, help="Create, admit and revoke subscribers' keys.")
app.add_typer(_commands, name="keys")

_KeyDirectory = Annotated[
    Path | None, typer.Option("--dir", metavar="DIR", help="The key directory; `keys` by default.")
]
_ConfigPath = Annotated[
    Path | None,
    typer.Option(
        "--config", metavar="FILE", help="Use the key directory of this station's config."
    ),
]


def _resolve_key_directory(directory: Path | None, config_path: Path | None) -> Path:
    if config_path is None:
        return directory or Path("keys")
    if directory is not None:
        raise ThermartError("give --dir or --config, not both")
    from thermart.station.config.loader import load_config

    if (configured_directory := load_config(config_path).network.keys) is None:
        raise ThermartError(
            f'{config_path} names no key directory; set keys = "keys" under [network]'
        )
    return Path(configured_directory)


@_commands.command("create")
def create_key_pair(
    name: Annotated[
        str, typer.Argument(metavar="NAME", help="Your name, or `station` for the station's own.")
    ],
    directory: _KeyDirectory = None,
    config_path: _ConfigPath = None,
) -> None:
    """Create the private key NAME.key, and the public key NAME.pub to distribute."""
    from thermart.wire import auth

    private_path, public_path = auth.create_key_pair(
        _resolve_key_directory(directory, config_path), name
    )
    fingerprint = auth.compute_fingerprint(auth.read_public_key(public_path))
    print(f"Private key, to keep:    {private_path}")
    print(f"Public key, to hand out: {public_path} ({fingerprint})")


@_commands.command("admit")
def authorize_key(
    # Typer's readability check ignores CAP_DAC_READ_SEARCH, which the installed command has.
    file: Annotated[
        Path, typer.Argument(metavar="FILE", help="The subscriber's public key.", readable=False)
    ],
    name: Annotated[str | None, typer.Option(help="By default, the file's name.")] = None,
    directory: _KeyDirectory = None,
    config_path: _ConfigPath = None,
) -> None:
    """Let the owner of a key follow this station and stop its lamps. Needs no restart."""
    from thermart.wire import auth

    name = name or file.stem
    public_key = auth.authorize_key(_resolve_key_directory(directory, config_path), file, name)
    print(f"Admitted {name} ({auth.compute_fingerprint(public_key)})")


@_commands.command("revoke")
def revoke_key(
    name_or_path: Annotated[
        str, typer.Argument(metavar="WHO", help="The admitted name, or the public key's file.")
    ],
    directory: _KeyDirectory = None,
    config_path: _ConfigPath = None,
) -> None:
    """Shut a key out. A running station cuts its owner off within a second."""
    from thermart.wire import auth

    names = auth.revoke_key(_resolve_key_directory(directory, config_path), name_or_path)
    print(f"Revoked {', '.join(names)}")


@_commands.command("list")
def list_authorized_keys(directory: _KeyDirectory = None, config_path: _ConfigPath = None) -> None:
    """Show the admitted keys, with their fingerprints."""
    from thermart.wire import auth

    directory = _resolve_key_directory(directory, config_path)
    print(
        f"{auth.compute_fingerprint(auth.read_station_key_pair(directory).public)}  (this station)"
    )
    for name, public_key in auth.read_authorized_keys(directory).items():
        print(f"{auth.compute_fingerprint(public_key)}  {name}")
