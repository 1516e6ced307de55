"""Writes the TextMate grammar from the table that the Pygments lexer uses too."""

import json
from pathlib import Path

from rewrite.syntax.colours import textmate_grammar

TARGET = Path(__file__).resolve().parents[1] / "editors/vscode/rule.tmLanguage.json"

if __name__ == "__main__":
    TARGET.write_text(json.dumps(textmate_grammar(), indent=2) + "\n", "utf-8")
