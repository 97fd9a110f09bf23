"""Writes the dashboard and its data. web/src/data.ts declares the same data for the page."""
