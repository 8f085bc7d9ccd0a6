"""Exports: a table's complete days, handed over to another domain as files."""
