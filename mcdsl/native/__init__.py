"""Machine code from expressions, through LLVM. It knows no distribution."""

from mcdsl.native.kernel import LANES, Kernel, kernel, side_by_side, subroutine
from mcdsl.native.program import Machine, Program, Stopped

__all__ = ["LANES", "Kernel", "Machine", "Program", "Stopped", "kernel", "side_by_side", "subroutine"]
