// Starts `rewrite lsp` for .rule files.
"use strict";

const { workspace } = require("vscode");
const { LanguageClient } = require("vscode-languageclient/node");

let client;

exports.activate = () => {
  const settings = workspace.getConfiguration("rewrite");
  const server = { command: settings.get("command"), args: ["lsp"] };
  client = new LanguageClient("rewrite", "Rewrite rules", server, {
    documentSelector: [{ language: "rewrite" }],
    initializationOptions: { plugins: settings.get("plugins") },
    synchronize: {
      configurationSection: "rewrite",
      fileEvents: workspace.createFileSystemWatcher("**/*.rule"),
    },
  });
  return client.start();
};

exports.deactivate = () => client?.stop();
