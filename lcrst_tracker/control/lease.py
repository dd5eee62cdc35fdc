"""The lease by which a `follow_target` goal owns the followed target, and its holder's side.

Requests and answers are repeated states, not events, so a lost message only causes a delay.
"""

from __future__ import annotations

import enum
import math
from typing import NamedTuple

LEASE_MESSAGE_PERIOD = 0.1  # seconds between repetitions, in both directions
RENEWAL_TIMEOUT = 0.5  # seconds without a renewal after which nothing moves on the target
LEASE_TIMEOUT = 3.0  # seconds without a renewal after which the tracker ends the lease


class LeaseOperation(enum.IntEnum):
    """`msg/LeaseRequest.msg` describes the members."""

    ACQUIRE = 0
    RENEW = 1
    RELEASE = 2
    WITHDRAW = 3


class LeaseEnd(NamedTuple):
    """The contents of `msg/EndedLease.msg`."""

    token: str
    was_granted: bool
    reason: str


class LeaseState(NamedTuple):
    """The contents of `target_lease`. `msg/TargetLease.msg` describes the fields."""

    follow_id: str = ""
    token: str = ""
    is_renewed: bool = False
    ended: tuple[LeaseEnd, ...] = ()


class LeaseHolder:
    """Decides which request an action server repeats, until the tracker reports the lease's end.

    Only the latest token matters, because the tracker ends every earlier lease for a new token.

    Attributes:
        target_id: the leased target; empty until the lease is granted.
    """

    def __init__(self) -> None:
        self.token = ""
        self.target_id = ""
        self._operation: LeaseOperation | None = None
        self._send_time = -math.inf

    @property
    def is_release_pending(self) -> bool:
        return self._operation in (LeaseOperation.RELEASE, LeaseOperation.WITHDRAW)

    def acquire_lease(self, token: str) -> None:
        self.token = token
        self.target_id = ""
        self._set_operation(LeaseOperation.ACQUIRE)

    def release_lease(self) -> None:
        if self._operation is LeaseOperation.ACQUIRE:
            self._set_operation(LeaseOperation.WITHDRAW)
        elif self._operation is LeaseOperation.RENEW:
            self._set_operation(LeaseOperation.RELEASE)

    def apply_state(self, state: LeaseState) -> LeaseEnd | None:
        """Process the tracker's latest `state`. Return the end of this lease, once."""
        if self._operation is None:
            return None
        for lease_end in state.ended:
            if lease_end.token == self.token:
                self._operation = None
                return lease_end
        if state.token == self.token and not self.is_release_pending:
            self.target_id = state.follow_id
            if self._operation is LeaseOperation.ACQUIRE:
                self._set_operation(LeaseOperation.RENEW)
        return None

    def take_due_operation(self, now: float) -> LeaseOperation | None:
        """Return the operation to send at `now`, in seconds on a steady clock, if one is due."""
        if self._operation is None or now - self._send_time < LEASE_MESSAGE_PERIOD:
            return None
        self._send_time = now
        return self._operation

    def _set_operation(self, operation: LeaseOperation) -> None:
        self._operation = operation
        self._send_time = -math.inf
