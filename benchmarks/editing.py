"""Times the language server: from an edit of a rule file to its diagnostics, over stdio."""

import json
import sys
import time
from pathlib import Path
from statistics import median

sys.path.append(str(Path(__file__).resolve().parents[1]))

from rewrite.io.files import shipped
from tests.support.editor import Editor


def seconds_for(path: Path) -> float:
    editor, text, times = Editor(path.parent), path.read_text(), []
    editor.type(path.name, text)
    for number in range(15):
        start = time.perf_counter()
        found = editor.type(path.name, f"{text}\nlet typed_{number} = no_such_name\n")
        times.append(time.perf_counter() - start)
        assert any("no_such_name" in each["message"] for each in found)
    editor.close()
    return median(times)


if __name__ == "__main__":
    longest = max(shipped("rules").glob("*/*.rule"), key=lambda path: path.stat().st_size)
    path = shipped("rules") / sys.argv[1] if sys.argv[1:] else longest
    print(json.dumps({"file": str(path), "total_s": seconds_for(path)}))
