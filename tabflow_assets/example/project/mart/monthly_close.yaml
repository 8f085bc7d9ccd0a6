description: What each search campaign cost in a month. The figures are final ten days after its end.
partition: {column: month, every: month}
freeze_after: 10d
checks:
  unique: [campaign]
