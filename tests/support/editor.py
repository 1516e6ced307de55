"""An editor's side of the language server protocol, over the stdio of a real `rewrite lsp`."""

import json
import queue
import subprocess
import sys
import tempfile
import threading
from itertools import count

SECONDS = 60


class Editor:
    def __init__(self, folder, settings=None):
        self.folder, self.texts, self.messages = folder, {}, []
        self._numbers, self._inbox = count(1), queue.SimpleQueue()
        self._log = tempfile.TemporaryFile("w+")  # noqa: SIM115 - `close` closes it
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": self._log}
        self._process = subprocess.Popen([sys.executable, "-m", "rewrite", "lsp"], **pipes)
        threading.Thread(target=self._read, daemon=True).start()
        start = {"rootUri": folder.as_uri(), "initializationOptions": settings, "processId": None}
        self.request("initialize", capabilities={}, **start)
        self.notify("initialized")

    def _read(self):
        while line := self._process.stdout.readline():
            size = int(line.partition(b":")[2])
            while self._process.stdout.readline().strip():
                pass
            self._inbox.put(json.loads(self._process.stdout.read(size)))

    def _send(self, **message):
        data = json.dumps({"jsonrpc": "2.0", **message}).encode()
        self._process.stdin.write(b"Content-Length: %d\r\n\r\n%s" % (len(data), data))
        self._process.stdin.flush()

    def _await(self, is_it):
        while not is_it(message := self._inbox.get(timeout=SECONDS)):
            self.messages.append(message)
        return message

    def notify(self, method, **params):
        self._send(method=method, params=params)

    def request(self, method, **params):
        """The result, or else the error's message."""
        self._send(id=(number := next(self._numbers)), method=method, params=params or None)
        answer = self._await(lambda message: message.get("id") == number)
        return answer["error"]["message"] if "error" in answer else answer["result"]

    def uri(self, name):
        return (self.folder / name).as_uri()

    def type(self, name, text):
        """Opens the file with this text, or changes it to that. Gives its diagnostics."""
        document = {"uri": self.uri(name), "version": next(self._numbers)}
        if name in self.texts:
            changes = [{"text": text}]
            self.notify("textDocument/didChange", textDocument=document, contentChanges=changes)
        else:
            opened = document | {"languageId": "rewrite", "text": text}
            self.notify("textDocument/didOpen", textDocument=opened)
        self.texts[name] = text
        return self.diagnostics(name, document["version"])

    def diagnostics(self, name, version=None):
        def is_it(message):
            params = message.get("params", {})
            return params.get("uri") == self.uri(name) and version in (None, params.get("version"))

        return self._await(is_it)["params"]["diagnostics"]

    def ask(self, method, name, at=None, **params):
        """`at` is a piece of the text, with a `|` at the cursor."""
        if at is not None:
            text = self.texts[name]
            lines = text[: text.index(at.replace("|", "", 1)) + at.index("|")].split("\n")
            column = len(lines[-1].encode("utf-16-le")) // 2
            params["position"] = {"line": len(lines) - 1, "character": column}
        return self.request(
            f"textDocument/{method}", textDocument={"uri": self.uri(name)}, **params
        )

    def close(self):
        """Gives what the server logged."""
        try:
            self.request("shutdown")
            self.notify("exit")
            self._process.stdin.close()
            assert self._process.wait(SECONDS) == 0
        finally:
            self._process.kill()
        with self._log:
            self._log.seek(0)
            return self._log.read()


def edited(text, edits):
    lines = [line.encode("utf-16-le") for line in text.split("\n")]

    def offset(position):
        return sum(len(each) + 2 for each in lines[: position["line"]]) + 2 * position["character"]

    data = text.encode("utf-16-le")
    for edit in sorted(edits, key=lambda edit: -offset(edit["range"]["start"])):
        start, end = (offset(edit["range"][side]) for side in ("start", "end"))
        data = data[:start] + edit["newText"].encode("utf-16-le") + data[end:]
    return data.decode("utf-16-le")
