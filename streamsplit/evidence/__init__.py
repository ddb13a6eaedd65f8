"""How many independent rows some rows are worth. All that speaks of chance starts here."""
