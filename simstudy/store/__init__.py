"""Replications on disk or in memory. ``docs/store.md`` describes the format."""
