"""What the files of all models share: the header, the types of fields, and notes on columns."""
