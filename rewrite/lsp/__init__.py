"""The language server. Only `server.py` speaks the protocol; the rest works on offsets."""
