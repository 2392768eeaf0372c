"""A station's address: one TCP port for messages, and the next for requests."""

import ipaddress
import re
from typing import NamedTuple, Self

from thermart.errors import ThermartError

DEFAULT_PORT = 5556
# The request socket needs the next port.
_MAX_PORT = 65534
_ADDRESS_PATTERN = re.compile(
    r"(?:tcp://)?(?P<host>\*|[a-z0-9][\w.-]*|\[[0-9a-f:.]+\])(?::(?P<port>\d{1,5}))?/?",
    re.ASCII | re.IGNORECASE,
)


class Address(NamedTuple):
    """The address of a station's PUB socket. `str()` gives its ZeroMQ endpoint."""

    host: str
    port: int

    @classmethod
    def parse(cls, text: str) -> Self:
        """Parse `tcp://HOST:PORT`. The scheme and the port are optional."""
        match = _ADDRESS_PATTERN.fullmatch(text.strip())
        if not match or (port := int(match["port"] or DEFAULT_PORT)) > _MAX_PORT:
            raise ThermartError(
                f"invalid station address {text!r}; expected tcp://HOST:{DEFAULT_PORT}"
            )
        host = match["host"]
        return cls("127.0.0.1" if host.lower() == "localhost" else host, port)

    @property
    def request_address(self) -> Self:
        return self._replace(port=self.port + 1)

    @property
    def connect_address(self) -> Self:
        """This address with a wildcard host replaced by loopback."""
        loopback = {"*": "127.0.0.1", "0.0.0.0": "127.0.0.1", "[::]": "[::1]"}
        return self._replace(host=loopback.get(self.host, self.host))

    @property
    def is_ipv6(self) -> bool:
        return self.host.startswith("[")

    @property
    def is_loopback(self) -> bool:
        """False for any host name, since its resolution can change."""
        try:
            return ipaddress.ip_address(self.host.strip("[]")).is_loopback
        except ValueError:
            return False

    def __str__(self) -> str:
        return f"tcp://{self.host}:{self.port}"
