"""One inspection at a real station, with 50 subscribers and a stream of bad requests.

Half of the subscribers are clients that read. The others never read. Linux only.
"""

import argparse
import itertools
import json
import re
import sys
import tempfile
import threading
import time
import zlib
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import zmq
from rig import measure_command_peak_mb, run_station

import thermart
from thermart.domain.methods import DEFAULT_METHODS
from thermart.wire import auth
from thermart.wire.address import Address
from thermart.wire.protocol import KINDS
from thermart.wire.sockets import PEER_TIMEOUT_S

READER_COUNT = STALLED_COUNT = 25
TARGET_MS = 100
BAD_REQUESTS = ([b"\xff{"], [b'{"request": "start"}'], [b"[" * 4000], [b"x"] * 500)


def read_frames(client: thermart.Client) -> list[tuple[int, int, float]]:
    """Return each frame's index, checksum and delay, up to the result."""
    frames = []
    while message := client.receive(120):
        if message.kind == "result":
            return frames
        if message.kind == "frame" and (index := message.header["index"]) is not None:
            delay_s = time.monotonic() - message.sent_s
            frames.append((index, zlib.crc32(message.arrays["frame"].data), delay_s))
    raise SystemExit("a subscriber did not get the result")


def generate_bad_traffic(
    address: Address, credentials: auth.Credentials | None, done: threading.Event
) -> int:
    """Stall subscribers and send bad requests until `done`. Return the request count."""
    context, renewal_s = zmq.Context(), 0.0
    stalled: list[zmq.Socket[bytes]] = []

    def connect(kind: int, endpoint: Address) -> zmq.Socket[bytes]:
        socket = context.socket(kind)
        socket.rcvhwm, socket.rcvbuf = 1, 4096
        if credentials:
            socket.curve_publickey, socket.curve_secretkey = credentials.key_pair
            socket.curve_serverkey = credentials.server_public_key
        socket.connect(str(endpoint))
        return socket

    # An oversized request closes its connection, so it has one of its own.
    malformed, oversized = (connect(zmq.DEALER, address.request_address) for _ in range(2))
    for iteration in itertools.count():
        # The station drops stalled subscribers after a timeout, so they are replaced.
        if time.monotonic() >= renewal_s:
            renewal_s = time.monotonic() + PEER_TIMEOUT_S
            for socket in stalled:
                socket.close(linger=0)
            stalled = [connect(zmq.SUB, address) for _ in range(STALLED_COUNT)]
            for socket in stalled:
                socket.subscribe(b"")
        if malformed.poll(0, zmq.POLLOUT):
            malformed.send_multipart(BAD_REQUESTS[iteration % len(BAD_REQUESTS)])
        if iteration % 20 == 0 and oversized.poll(0, zmq.POLLOUT):
            oversized.send(bytes(4 << 20))
        if done.wait(0.01):
            break
    context.destroy(linger=0)
    return iteration


def read_private_memory_mb(pid: int) -> float:
    match = re.search(r"RssAnon:\s*(\d+)", Path(f"/proc/{pid}/status").read_text())
    return int(match[1]) / 1024 if match else float("nan")


def measure_inspection(directory: Path, options: argparse.Namespace) -> dict[str, float]:
    key_paths = auth.create_key_pair(directory, "station") if options.curve else (None, None)
    done, memory_mb = threading.Event(), {}
    shape = options.height, options.height * 4 // 3
    settings = {name: getattr(options, name) for name in ("speed", "methods", "curve")}
    with (
        ThreadPoolExecutor(READER_COUNT + 1) as pool,
        run_station(directory, options.frames, shape, **settings) as (pid, address),
    ):
        clients = [
            thermart.Client(address, key=key_paths[0], server_key=key_paths[1], kinds=options.kinds)
            for _ in range(READER_COUNT)
        ]
        try:
            for client in clients:
                client.receive(120)
            readers = [pool.submit(read_frames, client) for client in clients]
            bad_traffic = pool.submit(
                generate_bad_traffic,
                Address.parse(address),
                auth.load_credentials(*key_paths),
                done,
            )
            measure_command_peak_mb("inspect", "--config", "station.toml", cwd=directory)
            with thermart.Client(
                address, key=key_paths[0], server_key=key_paths[1], kinds="state"
            ) as monitor:
                while not (run := next(monitor).header["run"]) or not run["outcome"]:
                    memory_mb[run["frames"] if run else 0] = read_private_memory_mb(pid)
            received = [reader.result() for reader in readers]
        finally:
            done.set()
            for client in clients:
                client.close()

    recorded = thermart.load(run["folder"])
    expected = [(index, zlib.crc32(frame.data)) for index, frame in enumerate(recorded.frames[:])]
    delays_ms = [1e3 * delay_s for frames in received for *_, delay_s in frames]
    early_mb = max(mb for frame, mb in memory_mb.items() if frame <= options.frames / 2)
    return {
        "frames recorded": len(expected),
        "longest gap in the recording, s": float(np.diff(recorded.times_s).max()),
        "readers with every frame": sum([f[:2] for f in frames] == expected for frames in received),
        "bad requests": bad_traffic.result(),
        "station's peak in the first half, MB": early_mb,
        "growth in the second half, MB": max(memory_mb.values()) - early_mb,
        "median delay, ms": float(np.median(delays_ms)),
        "99th percentile, ms": float(np.percentile(delays_ms, 99)),
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--frames", type=int, default=36)
    parser.add_argument("--height", type=int, default=240)
    parser.add_argument("--speed", type=float, default=1.0, help="frames a second")
    parser.add_argument("--kinds", nargs="+", default=KINDS, help="the readers' message kinds")
    parser.add_argument("--methods", nargs="+", default=DEFAULT_METHODS)
    parser.add_argument("--curve", action="store_true", help="encrypt, as beyond loopback")
    parser.add_argument("--json", action="store_true", help="print JSON, and check no target")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as directory:
        metrics = measure_inspection(Path(directory), options)
    if options.json:
        print(json.dumps(metrics))
        return
    for name, value in metrics.items():
        print(f"{name:<40}{value:8.1f}")
    if (
        metrics["99th percentile, ms"] >= TARGET_MS
        or metrics["readers with every frame"] < READER_COUNT
    ):
        sys.exit(f"MISSED: every frame, within {TARGET_MS} ms at the 99th percentile")


if __name__ == "__main__":
    main()
