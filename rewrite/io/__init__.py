"""Files, `.graph` text, and output that is written whole or not at all."""
