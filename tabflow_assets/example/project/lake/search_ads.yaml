description: The search platform's weekly export, which holds the last two weeks and restates them.
load:
  from: landing/search_ads/export-*.csv
  keep: latest
partition: {column: day, start: 2026-02-01, end: 2026-03-31}
checks:
  unique: [campaign]
