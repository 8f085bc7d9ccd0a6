"""Fetches raw files from APIs, databases, buckets and functions, and lands them."""
