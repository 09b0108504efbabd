"""First-order, total and Shapley indices of a function on a measure, whatever the dependence."""
