"""Files and Python objects -> named arrays."""

from mcdsl.data.entry import Entry, check_numeric_labels, label_text
from mcdsl.data.files import read_file
from mcdsl.data.matching import loosely_equal, match_names
from mcdsl.data.numerals import is_numeral
from mcdsl.data.objects import from_python

__all__ = [
    "Entry",
    "check_numeric_labels",
    "from_python",
    "is_numeral",
    "label_text",
    "loosely_equal",
    "match_names",
    "read_file",
]
