"""CURVE keys: NAME.key is private, NAME.pub is public. Both are ZeroMQ certificates.

A station's key directory holds its own pair, and the authorized public keys in `admitted/`.
"""

import hashlib
import logging
import os
import struct
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import zmq
from zmq.auth.certs import load_certificate
from zmq.utils import z85

from thermart.errors import ThermartError
from thermart.utils.files import is_safe_filename, sync_path, write_atomically

STATION_KEY_NAME = "station"
_AUTHORIZED_DIRECTORY = "admitted"
_MAX_FILE_BYTES = 1 << 16

log = logging.getLogger(__name__)


class KeyPair(NamedTuple):
    """Keys in ZeroMQ's Z85 text form."""

    public: bytes
    secret: bytes


class Credentials(NamedTuple):
    """A subscriber's key pair, and the public key of the station."""

    key_pair: KeyPair
    server_public_key: bytes


def create_key_pair(directory: Path, name: str) -> tuple[Path, Path]:
    """Write a new key pair, and return its private and public paths. Never overwrites a file."""
    private_path, public_path = (
        _get_key_path(directory, name, ".key"),
        _get_key_path(directory, name, ".pub"),
    )
    for path in (private_path, public_path):
        if path.exists():
            raise ThermartError(f"{path} exists already; choose another name")
    directory.mkdir(parents=True, exist_ok=True)
    key_pair = KeyPair(*zmq.curve_keypair())
    with write_atomically(private_path, replace=False) as temporary_path:
        temporary_path.touch(mode=0o600)
        temporary_path.write_bytes(_encode_certificate(*key_pair))
    with write_atomically(public_path, replace=False) as temporary_path:
        temporary_path.write_bytes(_encode_certificate(key_pair.public))
    return private_path, public_path


def read_key_pair(path: Path) -> KeyPair:
    """Read a private key file, which only its owner may be able to access."""
    public, secret = _read_certificate(path)
    if secret is None:
        raise ThermartError(f"{path} is a public key; give the private one, which ends in .key")
    if os.name == "posix" and path.stat().st_mode & 0o077:
        raise ThermartError(f"others can read the private key {path}; run `chmod 600` on it")
    if zmq.curve_public(secret) != public:
        raise ThermartError(f"{path} is corrupt: its public key does not match its secret key")
    return KeyPair(public, secret)


def read_public_key(path: Path) -> bytes:
    return _read_certificate(path)[0]


def load_credentials(key: Path | str | None, server_key: Path | str | None) -> Credentials | None:
    if key is None and server_key is None:
        return None
    if key is None or server_key is None:
        raise ThermartError(
            "give both your private key and the station's public key, or neither; "
            f"got key={key}, server_key={server_key}"
        )
    return Credentials(read_key_pair(Path(key)), read_public_key(Path(server_key)))


def read_station_key_pair(directory: Path) -> KeyPair:
    path = directory / f"{STATION_KEY_NAME}.key"
    if not path.exists():
        raise ThermartError(
            f"{directory} holds no station key; "
            f"run `thermart keys create {STATION_KEY_NAME} --dir {directory}`"
        )
    return read_key_pair(path)


def compute_fingerprint(public_key: bytes) -> str:
    """Return a hash of `public_key` that is short enough to compare by telephone."""
    return hashlib.sha256(public_key).digest()[:10].hex(" ", 2)


def read_authorized_keys(directory: Path) -> dict[str, bytes]:
    """Return the authorized public keys by name. Unreadable and corrupt files are skipped."""
    keys = {}
    for path in sorted((directory / _AUTHORIZED_DIRECTORY).glob("*.pub")):
        if not is_safe_filename(path.name):
            continue
        try:
            keys[path.stem] = read_public_key(path)
        except (ThermartError, OSError) as error:
            log.debug("skipping a key file: %s", error)
    return keys


def authorize_key(directory: Path, key_file: Path, name: str) -> bytes:
    """Authorize the public key in `key_file` under `name`, and return that key."""
    read_station_key_pair(directory)
    public, secret = _read_certificate(key_file)
    if secret is not None:
        raise ThermartError(f"{key_file} is a private key; admit the .pub file instead")
    target_path = _get_key_path(directory / _AUTHORIZED_DIRECTORY, name, ".pub")
    if read_authorized_keys(directory).get(name, public) != public:
        raise ThermartError(f"another key is admitted as {name!r}; revoke it or give --name")
    target_path.parent.mkdir(exist_ok=True)
    with write_atomically(target_path) as temporary_path:
        temporary_path.write_bytes(_encode_certificate(public))
    return public


def revoke_key(directory: Path, name_or_path: str) -> list[str]:
    """Remove a key, given by name or file, under every name that it has. Returns those names."""
    keys = read_authorized_keys(directory)
    key = keys.get(name_or_path) or (
        read_public_key(Path(name_or_path)) if Path(name_or_path).is_file() else None
    )
    names = [name for name in keys if keys[name] == key]
    if not names:
        authorized_names = ", ".join(map(repr, keys)) or "nobody"
        raise ThermartError(
            f"{name_or_path!r} is not admitted in {directory}; admitted: {authorized_names}"
        )
    for name in names:
        (directory / _AUTHORIZED_DIRECTORY / f"{name}.pub").unlink()
    sync_path(directory / _AUTHORIZED_DIRECTORY)
    return names


def _get_key_path(directory: Path, name: str, suffix: str) -> Path:
    if not name or not is_safe_filename(name + suffix):
        raise ThermartError(f"invalid key name {name!r}; leave out slashes and a leading dot")
    return directory / (name + suffix)


def _encode_certificate(public: bytes, secret: bytes | None = None) -> bytes:
    text = b'curve\n    public-key = "%s"\n' % public
    return text + b'    secret-key = "%s"\n' % secret if secret else text


def _read_certificate(path: Path) -> tuple[bytes, bytes | None]:
    if not path.is_file():
        raise ThermartError(f"there is no key file {path}")
    with suppress(ValueError, LookupError, struct.error):
        if path.stat().st_size <= _MAX_FILE_BYTES:
            public, secret = load_certificate(path)
            if all(len(z85.decode(key)) == 32 for key in (public, secret or public)):
                return public, secret
    raise ThermartError(f"{path} is not a key file; `thermart keys create` makes one")
