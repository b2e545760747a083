import math
from dataclasses import dataclass, field

from offramp import InputError


@dataclass(frozen=True, kw_only=True)
class Settings:
    """How a server guards itself and batches.

    Attributes:
        token: If set, all but the health checks need `Authorization: Bearer TOKEN`.
        max_request_bytes: A larger body gets 413.
        max_response_bytes: A request whose answer would be larger gets 400.
        read_timeout: A body that takes more seconds than this to arrive gets 408.
        run_timeout: A run that takes more seconds than this is stopped, and gets 504.
        max_queue: How many requests one model holds, running or waiting. The next gets 503.
        max_batch: Above 1, requests are joined along their first axis, up to this many rows. A
            model is refused unless its graph shows that rows do not affect one another.
        batch_wait: How many seconds a request waits for others to join it.
    """

    token: str | None = field(default=None, repr=False)
    max_request_bytes: int = 64 << 20
    max_response_bytes: int = 256 << 20
    read_timeout: float = 30
    run_timeout: float = 60
    max_queue: int = 128
    max_batch: int = 1
    batch_wait: float = 0.002

    def __post_init__(self) -> None:
        if self.token is not None and not self.token.strip():
            raise InputError("the token is empty")
        if self.token is not None and not self.token.isprintable():
            raise InputError("expected the token as one line of printable text")
        sizes = ("max_request_bytes", "max_response_bytes", "max_queue", "max_batch")
        for name in (*sizes, "read_timeout", "run_timeout"):
            if not 0 < getattr(self, name) < math.inf:
                raise InputError(f"{name}: expected more than 0, found {getattr(self, name)}")
        if not 0 <= self.batch_wait < math.inf:
            raise InputError(f"batch_wait: expected 0 or more, found {self.batch_wait}")
