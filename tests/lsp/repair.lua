-- What a user does: open the file, wait for the mark, choose the fix and save.
vim.cmd.edit("main.py")
assert(vim.wait(60000, function() return #vim.diagnostic.get(0) > 0 end), "no diagnostic")
local mark = vim.diagnostic.get(0)[1]
io.write(mark.code)

vim.api.nvim_win_set_cursor(0, { mark.lnum + 1, mark.col })
vim.lsp.buf.code_action({
  filter = function(action) return action.title:match("^Fix") end,
  apply = true,
})
assert(vim.wait(60000, function() return vim.bo.modified end), "no edit")
assert(vim.wait(60000, function() return #vim.diagnostic.get(0) == 0 end), "the mark stayed")
vim.cmd.write()

vim.cmd.undo()
vim.cmd.write("undone.py")
