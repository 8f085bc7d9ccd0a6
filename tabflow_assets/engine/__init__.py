"""Selects, plans, runs and schedules assets. It knows no kind of asset."""
