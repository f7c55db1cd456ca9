"""What a party's state machine is given for a run."""

from dataclasses import dataclass

from twinless.protocol.parties import Parties
from twinless.protocol.wire.control import Purpose
from twinless.protocol.wire.terms import Terms


@dataclass(frozen=True)
class RunParams:
    """A run, and what this party's own settings say about it."""

    run: str
    purpose: Purpose
    parties: Parties
    terms: Terms
    #: The settings of these names. None stands for the default, which depends on the table.
    min_common: float | None = None
    peer_rows: int | None = None
    #: Whether this party asks for the `aligned` output.
    aligned: bool = False
    #: How many batches this party's workers need in flight to stay busy.
    window: int = 4
    patience: float = 300
    greeting_patience: float = 20
