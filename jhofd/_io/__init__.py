"""Files: reading tables, opening saved models, and the report."""
