"""What to count next: joins an opened source to the search."""
