"""One entry in the list of a station's inspections."""

import msgspec


class Listing(msgspec.Struct, frozen=True, kw_only=True):
    """A finished inspection, with its edits applied. The field names are part of the protocol.

    `findings` is the number of findings. Without a result it is None, and `problem` is the cause.
    `revision` changes whenever Thermart changes one of the inspection's files.
    """

    id: str
    revision: str
    object: str = ""
    inventory: str = ""
    started_utc: str = ""
    verdict: str = ""
    findings: int | None = None
    simulated: bool = False
    outcome: str = ""
    problem: str = ""
