partition: {column: day}
