"""`thermart station`: the daemon."""

import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager

import typer

from thermart.cli.control import DEFAULT_CONFIG
from thermart.cli.options import ConfigFile

app = typer.Typer()


@contextmanager
def catch_termination_signals() -> Iterator[threading.Event]:
    """Yield an event that the termination signals set, so that the lamps are turned off first."""
    termination = threading.Event()
    signals = [signal.SIGINT, signal.SIGTERM]
    # Under `nohup`, SIGHUP stays ignored.
    if signal.getsignal(signal.SIGHUP) != signal.SIG_IGN:
        signals.append(signal.SIGHUP)
    previous_handlers = {
        number: signal.signal(number, lambda *_: termination.set()) for number in signals
    }
    try:
        yield termination
    finally:
        for number, handler in previous_handlers.items():
            signal.signal(number, handler)


@app.command()
def station(config: ConfigFile = DEFAULT_CONFIG) -> None:
    """Run the station: guard the lamps, record, analyse and publish."""
    from thermart.station.config.loader import load_config
    from thermart.utils.malloc import configure_malloc

    station_config = load_config(config)
    configure_malloc()
    from thermart.station.app import Station
    from thermart.utils import systemd

    with (
        catch_termination_signals() as termination,
        systemd.configure_service_logging(),
        Station(station_config, config_path=config) as daemon,
    ):
        print(f"Station ready, publishing at {daemon.state.address}", flush=True)
        systemd.notify_systemd("READY=1")
        daemon.run(until=lambda _: termination.is_set())
        systemd.notify_systemd("STOPPING=1")
