"""The small interface behind which every learner stands."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Any, ClassVar, Literal

from numpy.typing import NDArray

from tdstream_service.learners.steps import Counts, Floats, Ids, Steps

Arrays = dict[str, NDArray[Any]]


class Fold(ABC):
    """Something computed from the journal's steps, in order, that can be put away and resumed.

    One thread calls `learn`. Other threads call `dump` and the reading methods, which change nothing,
    and never during `learn`.
    """

    worker: ClassVar[Literal["online", "episodic", "batch"]]

    @abstractmethod
    def learn(self, steps: Steps) -> None:
        """Take in `steps`. Where one batch ends and the next begins changes nothing beyond rounding."""

    @abstractmethod
    def dump(self) -> Arrays:
        """All that it knows, as contiguous arrays of plain dtypes: its own, not copies."""

    @abstractmethod
    def restore(self, arrays: Arrays) -> None:
        """Resume, when newly made, from writable copies of what `dump` gave."""

    @property
    def bulk(self) -> int:
        """The bytes of its dump that grow with the steps, and not with the states."""
        return 0

    def solver(self) -> Callable[[], None] | None:
        """The slow work that would bring its answers up to the steps learned, if there is any.

        This call is quick. The function returned may run on another thread, beside `learn` and
        the reading methods, one at a time; it publishes its result in one assignment.
        """
        return None


class Learner(Fold):
    """An estimator of V(s). Each is made as `Learner(settings, gamma)`.

    Reading methods take any ids from 0 up, also of states that the learner has never met.
    """

    gamma: float
    diverged: str | None = None  # why it stopped; from then on every value is NaN

    @abstractmethod
    def values(self, states: Ids) -> Floats:
        """V(s) for each of `states`; NaN where there is no estimate."""

    @abstractmethod
    def visits(self, states: Ids) -> Counts:
        """How many updates stand behind each value."""

    def stderr(self, states: Ids) -> Callable[[], Floats] | None:
        """A function giving each value's standard error, NaN where one would mislead.

        As with `solver`, this call is quick, and the function may run beside `learn`.
        """
        return None

    def why_null(self, state: int) -> str | None:
        """Why a state that has been visited has no value."""
        return self.diverged

    @property
    def held(self) -> int:
        """Steps of open episodes that it has taken in but not yet learned from."""
        return 0
