"""Many fits of one model: to groups of rows or to simulated data, here or on a cluster."""

from mcdsl.many.calibration import Calibration, calibrate
from mcdsl.many.spreading import scheduler

__all__ = ["Calibration", "calibrate", "scheduler"]
