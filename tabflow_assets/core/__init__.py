"""Plain frozen types that every other package shares. No I/O."""

import zoneinfo
from pathlib import Path

import tzdata  # type: ignore[import-untyped]

# A system's zone rules are often older than the SQL engines', and then a day's bounds and
# DATE(ts, zone) disagree. Python looks at the system's first unless it is told otherwise.
zoneinfo.reset_tzpath([Path(tzdata.__file__).resolve().with_name("zoneinfo"), *zoneinfo.TZPATH])
