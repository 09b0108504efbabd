"""The refit: ridge regression whose priors are learnt, whose terms are tested, and its errors."""
