"""Whether a model still holds on other rows: `check`, hold-outs, requirements and the verdict."""
