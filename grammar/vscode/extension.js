const { commands, window, workspace } = require("vscode");
const { LanguageClient } = require("vscode-languageclient/node");

let client;

async function start(watcher) {
  await deactivate();
  if (!workspace.isTrusted) return;
  const command = workspace.getConfiguration("pplc").get("path");
  const options = {
    documentSelector: ["file", "untitled"].map((scheme) => ({ scheme, language: "ppl" })),
    synchronize: { fileEvents: watcher },
  };
  client = new LanguageClient("pplc", "pplc", { command, args: ["lsp"] }, options);
  try {
    await client.start();
  } catch {
    window.showErrorMessage("`pplc lsp` did not start. Install pplc[lsp], or set pplc.path.");
  }
}

function activate(context) {
  const watcher = workspace.createFileSystemWatcher("**/*.ppl");
  const restart = () => start(watcher);
  context.subscriptions.push(
    watcher,
    commands.registerCommand("pplc.restart", restart),
    workspace.onDidGrantWorkspaceTrust(restart),
    workspace.onDidChangeConfiguration((change) => change.affectsConfiguration("pplc") && restart()),
  );
  return restart();
}

async function deactivate() {
  if (client?.isRunning()) await client.stop();
}

module.exports = { activate, deactivate };
