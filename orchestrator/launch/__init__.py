"""From the words of a command to submitted jobs, and the life of a sweep after that."""
