"""From a checked table to models: the fits of its outputs, and what they found."""
