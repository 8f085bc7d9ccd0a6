partition: {column: day}
checks:
  unique: [day, os]
