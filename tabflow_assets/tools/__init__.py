"""One-off commands that stand beside the engine: doctor, import, adopt and SQL tests."""
