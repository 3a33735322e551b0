-- Edits model.ppl through Neovim's own client, and writes down what it saw.
local seen = {}

local function ask(method, params)
  params.textDocument = { uri = vim.uri_from_bufnr(0) }
  local _, answer = next(vim.lsp.buf_request_sync(0, "textDocument/" .. method, params, 60000))
  return answer.result
end

local function await_diagnostics(count)
  assert(vim.wait(60000, function() return #vim.diagnostic.get(0) == count end))
  return vim.diagnostic.get(0)
end

local function session()
  local client = vim.lsp.start_client({ cmd = { vim.env.PYTHON, "-m", "ppl", "lsp" } })
  vim.lsp.buf_attach_client(0, client)
  local found = await_diagnostics(1)[1]
  local encoding = vim.lsp.get_client_by_id(client).offset_encoding
  seen.marked = vim.fn.getline(found.lnum + 1):sub(found.col + 1, found.end_col)

  local place = { line = found.lnum, character = 0 }
  local context = { diagnostics = {} }
  local actions = ask("codeAction", { range = { start = place, ["end"] = place }, context = context })
  vim.lsp.util.apply_workspace_edit(actions[1].edit, encoding)
  await_diagnostics(0)

  local start = { line = 0, character = 0 }
  vim.lsp.util.apply_workspace_edit(ask("rename", { position = start, newName = "σ" }), encoding)
  local edits = ask("formatting", { options = { tabSize = 2, insertSpaces = true } })
  vim.lsp.util.apply_text_edits(edits, vim.api.nvim_get_current_buf(), encoding)
  seen.lines = vim.fn.getline(1, "$")
end

seen.ok, seen.failure = pcall(session)
vim.fn.writefile({ vim.fn.json_encode(seen) }, "seen.json")
vim.cmd("qall!")
