"""Where a run stands between two phases, apart from its chains and its draws. It is all plain data."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Any

Phase = tuple[Any, ...]  # the name of a method of `Run`, and its arguments


@dataclass(eq=False, repr=False)
class RunState:
    asked: int | None  # the draws that the user wants
    thin: int
    agenda: list[Phase] = field(default_factory=list)
    goal: int = 0  # the draws at which it is next judged
    patience: int | None = None
    draws: int = 0
    warmup: int = 0
    stride: int = 1  # one draw in so many of what is not reported is kept
    warmup_s: float = 0.0
    sampling_s: float = 0.0
    has_started: bool = False
    has_given_up: bool = False  # before it drew anything
    was_abandoned: bool = False
    was_rescued: bool = False
    has_scouted: bool = False  # for a rescue
    has_sought_modes: bool = False
    disagreed: dict[str, None] = field(default_factory=dict)
    findings: list[str] = field(default_factory=list)
    label_notes: list[str] = field(default_factory=list)
    left_behind: list[list[Any]] = field(default_factory=list)
    scouts: int = 0
    rows: list[int] = field(default_factory=list)  # that each trace has room for
    # How often the rows of each trace have been changed, and not only added to.
    editions: dict[str, int] = field(default_factory=lambda: dict.fromkeys(("draws", "statistics", "unreported"), 0))

    @property
    def is_sampling(self) -> bool:
        """Whether what the chains have done of the next phase counts as draws."""
        return bool(self.agenda) and self.agenda[0][0] in ("make_room", "sample")

    def rewrite(self, draws: int) -> None:
        self.draws, self.editions = draws, {name: edition + 1 for name, edition in self.editions.items()}
