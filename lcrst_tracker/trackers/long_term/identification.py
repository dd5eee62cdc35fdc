"""The sequential test that identifies a loaded target, which has no last position.

Anywhere in a crowd, some stranger reaches `confirm_logit` for a few frames. So a hypothesis must
accumulate evidence, as in Page's CUSUM test: the time integral of its logit's excess over
`identification_logit`, restarted whenever it falls to 0.
"""

from __future__ import annotations

from typing import NamedTuple

from ..memory import Memory
from .hypothesis import Hypothesis
from .modes import Mode
from .parameters import LongTermParameters

_MAX_EVIDENCE_DT = 0.15  # seconds; a frame after a gap in the stream is still one measurement
_MAX_UNIDENTIFIED_SCORE = 0.5


class ProvisionalIdentification(NamedTuple):
    """What is needed to undo the identification of a loaded target, until it is final."""

    memory: Memory
    tracked_duration: float = 0.0  # seconds since the identification, in mode TRACKING

    def add_tracked_frame(
        self, dt: float, parameters: LongTermParameters
    ) -> ProvisionalIdentification | None:
        """Return the state after a tracked frame, or None once the identification is final."""
        duration = self.tracked_duration + min(dt, _MAX_EVIDENCE_DT)
        if duration >= parameters.provisional_identification_time:
            return None
        return self._replace(tracked_duration=duration)


def accumulate_evidence(
    previous: Hypothesis, logit: float, dt: float, parameters: LongTermParameters
) -> float:
    """Return the `identity_evidence` of `previous` after a frame with `logit`, `dt` s later."""
    increment = (logit - parameters.identification_logit) * min(dt, _MAX_EVIDENCE_DT)
    return max(previous.identity_evidence + increment, 0.0)


def get_identification_mode(best: Hypothesis, parameters: LongTermParameters) -> Mode:
    """Replace `get_next_mode` for a target that is not identified yet."""
    if best.logit < parameters.drop_hypothesis_logit:
        return Mode.SEARCHING
    if best.identity_evidence < parameters.min_identity_evidence:
        return Mode.TENTATIVE
    return Mode.TRACKING


def compute_unidentified_score(hypothesis: Hypothesis, parameters: LongTermParameters) -> float:
    """Return a score that rises from 0 to 0.5 with the evidence for `hypothesis`."""
    evidence_fraction = hypothesis.identity_evidence / parameters.min_identity_evidence
    return _MAX_UNIDENTIFIED_SCORE * min(evidence_fraction, 1.0)
