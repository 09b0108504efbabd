"""Surrogates for small, nearly noiseless tables. They are fitted and evaluated in float64."""
