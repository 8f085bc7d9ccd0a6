"""A stand-in for Tableau: a real HTTP server on loopback, with the faults of a real one."""
