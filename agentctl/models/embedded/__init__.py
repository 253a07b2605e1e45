"""The llama.cpp that ships with agentctl: its weights, their conversion, and the server."""
