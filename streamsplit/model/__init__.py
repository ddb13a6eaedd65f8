"""What all models share: the contract, `predict`, `check`, and reading their files."""
