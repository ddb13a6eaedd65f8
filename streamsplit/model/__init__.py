"""The contract that every model keeps, and its hold-out."""
