"""Saving a run as it goes, and taking it up again. docs/checkpoints.md gives the format."""

from mcdsl.errors import ModelError


class CheckpointError(ModelError):
    """A fault of the checkpoint, which trying another plan would not mend."""
