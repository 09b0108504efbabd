"""What a fitted function says under a measure: components, indices and their spread."""
