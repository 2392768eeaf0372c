"""Lower bounds on time for this machine: the same arithmetic or I/O, and nothing else."""

import os
import socket
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np

_CHUNK_BYTES = 2**22


def read_memory(matrix: np.ndarray) -> None:
    """Make one pass over a (T, P) matrix, on every core."""
    matrix @ matrix[0]


def compute_gram_and_projection(matrix: np.ndarray) -> None:
    matrix @ matrix.T
    np.ones((8, len(matrix)), np.float32) @ matrix


def read_file(path: Path) -> None:
    buffer = bytearray(_CHUNK_BYTES)
    with path.open("rb", buffering=0) as file:
        while file.readinto(buffer):
            pass


def write_and_sync(path: Path, byte_count: int) -> None:
    chunk = memoryview(bytes(_CHUNK_BYTES))
    with path.open("wb", buffering=0) as file:
        for start in range(0, byte_count, _CHUNK_BYTES):
            file.write(chunk[: byte_count - start])
        os.fsync(file.fileno())
    path.unlink()


def send_on_loopback(byte_count: int) -> None:
    with (
        ThreadPoolExecutor(1) as pool,
        socket.create_server(("127.0.0.1", 0)) as server,
        socket.create_connection(server.getsockname()) as sender,
        server.accept()[0] as receiver,
    ):
        pool.submit(sender.sendall, bytes(byte_count))
        receiver.recv(byte_count, socket.MSG_WAITALL)
