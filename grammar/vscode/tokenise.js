// For the tests: reads a JSON list of texts, and prints the innermost scope of each character.
const fs = require("fs");
const oniguruma = require("vscode-oniguruma");
const textmate = require("vscode-textmate");

function scopes(grammar, text) {
  let state = textmate.INITIAL;
  return text.split("\n").flatMap((line) => {
    const { tokens, ruleStack } = grammar.tokenizeLine(line, state);
    state = ruleStack;
    const found = tokens.flatMap((token) =>
      [...line.slice(token.startIndex, token.endIndex)].map(() => token.scopes.at(-1)),
    );
    return [...found, "source.ppl"];
  });
}

async function main() {
  await oniguruma.loadWASM(fs.readFileSync(require.resolve("vscode-oniguruma/release/onig.wasm")));
  const registry = new textmate.Registry({
    onigLib: Promise.resolve(oniguruma),
    loadGrammar: async () => require("./syntaxes/ppl.tmLanguage.json"),
  });
  const grammar = await registry.loadGrammar("source.ppl");
  const texts = JSON.parse(fs.readFileSync(0, "utf8"));
  console.log(JSON.stringify(texts.map((text) => scopes(grammar, text))));
}

main();
