"""Tableau datasources: when one is due, the refresh queue, the client and the simulator."""
