"""One module for each group of commands. They import the rest late, to keep start-up short."""
