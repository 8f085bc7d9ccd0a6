"""Projects as a release stored them. `scripts/store_released.py` writes the folders here."""
