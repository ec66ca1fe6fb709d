# The numbers in tests/test_compare.py. Run from the repository's root.
log_likelihood <- as.matrix(read.csv("tests/r/log_likelihood.csv", header = FALSE))
options(digits = 12)
print(loo::waic(log_likelihood)$estimates)
print(loo::loo(log_likelihood, r_eff = rep(1, ncol(log_likelihood)))$estimates)
