"""The size limits of a delivered file. docs/reference/files.md states them."""

MB = 1_000_000

MAX_ROW_BYTES = 32 * MB
MAX_NESTING = 100
MAX_TITLE_ROWS = 100
MAX_WORKBOOK_BYTES = 1000 * MB
MAX_ARCHIVE_MEMBERS = 200_000
MAX_ARCHIVE_DEPTH = 3

# Real data packs about 5 to 100 times, and deflate cannot do better than about 1,000.
MAX_EXPANSION = 500
ALWAYS_UNPACKED_BYTES = 256 * MB

# With smaller blocks, threads spend much of their time handing each other the GIL.
BLOCK_BYTES = 2 * MB
"""How much text is decoded at once. With BLOCK_ROWS, this is what bounds memory."""
BLOCK_ROWS = 20_000
