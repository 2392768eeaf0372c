"""`thermart watch`: follow a station from anywhere."""

import json
import signal
import sys
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from thermart.cli.control import stop_heating
from thermart.cli.formatting import format_result_header, format_state_changes
from thermart.errors import ThermartError
from thermart.utils.text import escape_control_characters

if TYPE_CHECKING:
    from thermart.wire.client import Client
    from thermart.wire.protocol import Message

app = typer.Typer()

_RECEIVE_TIMEOUT_S = 0.25


@app.command("watch")
def watch_station(
    address: Annotated[
        str | None, typer.Argument(help="The station, such as tcp://127.0.0.1:5556.")
    ] = None,
    config_path: Annotated[
        Path | None,
        typer.Option(
            "--config",
            metavar="FILE",
            readable=False,
            help="On the station: take its address and keys from here.",
        ),
    ] = None,
    as_json: Annotated[
        bool, typer.Option("--json", help="Print every message as one line of JSON.")
    ] = False,
    output_directory: Annotated[
        Path | None,
        typer.Option("--save", metavar="DIR", help="Keep every result here, also past ones."),
    ] = None,
    recordings: Annotated[
        bool, typer.Option("--recordings", help="With --save, keep the raw recordings too.")
    ] = False,
    web: Annotated[bool, typer.Option("--web", help="Show the station in a browser.")] = False,
    port: Annotated[
        int, typer.Option(min=0, max=65535, help="With --web, the page's port; 0 picks one.")
    ] = 0,
    browser: Annotated[bool, typer.Option(help="With --web, open the browser.")] = True,
    stop: Annotated[bool, typer.Option("--stop", help="End the heating, and exit.")] = False,
    key: Annotated[Path | None, typer.Option(metavar="FILE", help="Your private key.")] = None,
    server_key: Annotated[
        Path | None, typer.Option(metavar="FILE", help="The station's public key.")
    ] = None,
) -> None:
    """Follow a station until Ctrl-C. It waits for the station, and catches up after a break."""
    from thermart.utils.systemd import notify_systemd
    from thermart.wire.client import Client
    from thermart.wire.fetching import InspectionMirror

    if config_path and not (address or key or server_key):
        try:
            address, key, server_key = _read_connection_settings(config_path)
        except ThermartError:
            if not stop:
                raise
            stop_heating(config_path)
            return
    elif config_path or not address:
        raise ThermartError("give either the station's address or, on the station, --config FILE")
    if recordings and output_directory is None:
        raise ThermartError("--recordings needs --save DIR")
    kinds = None if as_json else ["state"] if web or stop else ["state", "result"]
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    with Client(address, key=key, server_key=server_key, kinds=kinds) as client:
        if stop:
            client.stop()
            print("The station has the request to stop. It goes on recording the cooling.")
            return
        with suppress(KeyboardInterrupt), ExitStack() as stack:
            if output_directory is not None:
                mirror = InspectionMirror(
                    address,
                    output_directory,
                    key=key,
                    server_key=server_key,
                    recordings=recordings,
                    on_saved=lambda directory: _print_notice(f"saved {directory}"),
                    on_error=_print_notice,
                )
                stack.enter_context(mirror)
            if web:
                from thermart.web.server import serve_live_page

                page = stack.enter_context(
                    serve_live_page(address, key=key, server_key=server_key, port=port)
                )
                print(page.url, file=sys.stderr if as_json else sys.stdout, flush=True)
                if browser:
                    page.open_browser()
            notify_systemd("READY=1")
            _print_messages(client, as_json=as_json, quiet=web and not as_json)


def _read_connection_settings(config_path: Path) -> tuple[str, Path | None, Path | None]:
    """Return the address, private key file and public key file for the station's own machine."""
    from thermart.station.config.loader import load_config
    from thermart.wire.address import Address
    from thermart.wire.auth import STATION_KEY_NAME

    network = load_config(config_path).network
    address = str(Address.parse(network.publish).connect_address)
    if network.keys is None:
        return address, None, None
    return (
        address,
        Path(network.keys, f"{STATION_KEY_NAME}.key"),
        Path(network.keys, f"{STATION_KEY_NAME}.pub"),
    )


def _print_messages(client: Client, *, as_json: bool, quiet: bool) -> None:
    from thermart.wire.protocol import ResultHeader, StateHeader, decode_header

    previous_state: StateHeader | None = None
    connection_error: str | None = None
    while True:
        message = client.receive(_RECEIVE_TIMEOUT_S)
        # One notice for each outage, even if its cause changes between attempts.
        if connection_error and client.connected:
            _print_notice("connected")
            previous_state = connection_error = None
        elif not connection_error and not message and (connection_error := client.problem):
            _print_notice(f"{connection_error}; waiting for it")
        if not message or quiet:
            continue
        if as_json:
            lines = [_format_message_json(message)]
        elif message.kind == "state":
            state = decode_header(message, StateHeader)
            lines, previous_state = format_state_changes(previous_state, state), state
        else:
            lines = format_result_header(decode_header(message, ResultHeader))
        for line in lines:
            print(line, flush=True)


def _format_message_json(message: Message) -> str:
    """Return one ASCII line, with each array's dtype and shape in place of its values."""
    from thermart.wire.protocol import VERSION

    arrays = {
        name: {"dtype": array.dtype.name, "shape": array.shape}
        for name, array in message.arrays.items()
    }
    return json.dumps({"version": VERSION, **vars(message), "arrays": arrays})


def _print_notice(text: str) -> None:
    print(f"thermart: {escape_control_characters(text)}", file=sys.stderr, flush=True)
