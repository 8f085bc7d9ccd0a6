import subprocess
import sys
from importlib.resources import files

MIDNIGHT = """
import sys, zoneinfo
from datetime import date
zoneinfo.reset_tzpath([sys.argv[1]])
from tabflow_assets.core.partitions import PartitionKey, start_of
midnight = start_of(PartitionKey.of(date(2026, 1, 2)), zoneinfo.ZoneInfo("Asia/Tokyo"))
print(midnight.timestamp() % 86_400 / 3600)
"""


def test_days_do_not_follow_the_systems_outdated_zone_rules(tmp_path):
    (tmp_path / "Asia").mkdir()
    (tmp_path / "Asia/Tokyo").write_bytes((files("tzdata") / "zoneinfo/UTC").read_bytes())
    hour = subprocess.check_output([sys.executable, "-c", MIDNIGHT, tmp_path], text=True)
    assert float(hour) == 15
