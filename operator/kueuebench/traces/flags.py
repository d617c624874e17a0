"""What the user says about a trace, where the file cannot."""

from collections.abc import Mapping
from dataclasses import dataclass, field

FORMATS = ("observed", "workloads", "sacct", "swf", "csv")
DATE_ORDERS = ("dmy", "mdy", "ymd")
DECIMAL_MARKS = (".", ",")


@dataclass(frozen=True)
class Flags:
    format: str | None = None
    """One of FORMATS. None leaves it to the content."""
    columns: Mapping[str, str] = field(default_factory=dict)
    """For a field of a job, the CSV's column as NAME or NAME:UNIT."""
    header: tuple[str, ...] = ()
    """The names of the columns of a file that has none."""
    queue: str | None = None
    queue_by: str | None = None
    queue_map: Mapping[str, str] = field(default_factory=dict)
    priority_by: str | None = None
    """Empty for no column at all."""
    priority_map: Mapping[str, str] = field(default_factory=dict)
    """To a number or the name of a priority class."""
    gpu_resource: str = "nvidia.com/gpu"
    date_order: str | None = None
    decimal_mark: str | None = None
    time_zone: str | None = None
    first: int | None = None
