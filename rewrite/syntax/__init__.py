"""Text to syntax tree: the token stream, the parser and its errors, `fmt` and colours."""
