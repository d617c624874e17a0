"""How large a trace and its numbers may be. A number past these comes from a wrong column or a wrong unit."""

from kueuebench.api.log import SECOND

MEBIBYTES = 256
LINES = 1_000_000
"""Of a table or an SWF log. It also bounds the jobs, of which one line may stand for many."""

YEARS = 10
DURATION = YEARS * 366 * 86_400 * SECOND
LAST_YEAR = 2200
TIME = (LAST_YEAR - 1970) * 31_556_952 * SECOND

PODS = 1_000_000
CPUS = 10_000_000
GPUS = 1_000_000
MEMORY = 2**54
PRIORITY = 2**31 - 1
