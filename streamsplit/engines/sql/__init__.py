"""The engines that count in SQL."""
