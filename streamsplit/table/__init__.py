"""An opened table: its classes, groups and weights, the vetting of columns, and round one."""
