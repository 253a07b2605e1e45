"""Model back ends. Importing this package loads no model library."""
