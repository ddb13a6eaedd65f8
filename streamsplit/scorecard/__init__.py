"""Points for each bin, from a logistic regression on weights of evidence."""
