"""The client for Tableau's REST API."""
