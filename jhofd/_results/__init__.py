"""Fitted models, their tables and their summaries."""
