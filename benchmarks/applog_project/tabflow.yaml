name: applog
description: The benchmarks' project. `benchmarks/applog.py` generates its files.
timezone: Asia/Tokyo
environments:
  local:
    storage: {landing: ./landing}
