"""Extractions: days fetched from APIs, databases and buckets, and landed as files."""
