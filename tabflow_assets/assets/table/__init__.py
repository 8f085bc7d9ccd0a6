"""Tables: when a day is stale, how it is built and checked, and how a table is changed."""
