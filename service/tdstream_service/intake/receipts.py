"""The service's half of exactly-once: what it remembers of a producer, and what each number means."""

import enum
from dataclasses import dataclass, field
from typing import Any

from tdstream_schemas.messages import Receipt

_UNRECEIPTED = 1024  # checksums and refusals are kept for at most this many numbers from `first` on
_RECEIPTED = 64  # and checksums for this many before it, which a broker may still deliver again


class Verdict(enum.Enum):
    NEXT = enum.auto()
    EARLY = enum.auto()  # one before it is missing
    DUPLICATE = enum.auto()
    REUSED = enum.auto()  # its number is taken, and it can't be shown to be the same envelope


REUSED_REASON = (
    "this producer id has already used this number, for other content or too long ago to compare; "
    "give each run of a producer a new, random id"
)


@dataclass
class ProducerRecord:
    expected: int = 0
    first: int = 0
    checksums: list[int] = field(default_factory=list)  # of the numbers just before `expected`
    refusals: dict[int, str] = field(default_factory=dict)

    def stored(self) -> Any:
        return self.expected, self.first, self.checksums, self.refusals

    def judge(self, seq: int, first: int, checksum: int) -> Verdict:
        if seq >= self.expected:
            return Verdict.NEXT if seq == max(self.expected, first) else Verdict.EARLY
        age = self.expected - seq
        same = age <= len(self.checksums) and self.checksums[-age] == checksum
        return Verdict.DUPLICATE if same else Verdict.REUSED

    def use(self, seq: int, first: int, checksum: int, refusal: str | None) -> None:
        """Use up the number `seq`, which was judged NEXT."""
        if seq != self.expected:
            self.checksums = []
        self.expected, self.first = seq + 1, max(self.first, first, seq + 1 - _UNRECEIPTED)
        self.checksums.append(checksum)
        del self.checksums[: -(self.expected - self.first + _RECEIPTED)]
        if refusal is not None:
            self.refusals[seq] = refusal
        self.refusals = {number: reason for number, reason in self.refusals.items() if number >= self.first}

    def receipt(self, reused: int | None = None) -> Receipt:
        refusals = self.refusals if reused is None else self.refusals | {reused: REUSED_REASON}
        return {
            "seq": self.expected - 1,
            "refused": [{"seq": seq, "reason": reason} for seq, reason in refusals.items()],
        }
