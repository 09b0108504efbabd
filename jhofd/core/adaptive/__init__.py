"""The default estimator: boosting proposes terms, and an empirical-Bayes refit judges them."""
