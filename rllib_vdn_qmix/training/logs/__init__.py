"""Parquet logs, with one row for each agent and step."""
