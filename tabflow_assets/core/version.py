"""The release's number. It is here so that any layer can import it."""

VERSION = "0.2.0"
