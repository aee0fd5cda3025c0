-- Gives the plugin a second place in a request's run of plugins, after all the others.
-- Kong reads the list from the request's context at each step, so one request can be given a longer list.
-- Nothing shared is changed, and Kong skips the place in the access phase once any plugin has answered.

local clone = require("table.clone")

local Last = {}

-- Returns a function that appends the handler for the present request. It gets the same config.
function Last.appender(handler)
  local place = { name = "fleetgate", handler = handler }
  local longer = setmetatable({}, { __mode = "k" })
  return function(ctx)
    local workspace = ctx.plugins.ws
    if not longer[workspace] then
      local plugins = clone(workspace.plugins)
      plugins[0] = plugins[0] + 1
      plugins[plugins[0]] = place
      longer[workspace] = { plugins = plugins, combos = workspace.combos }
    end
    ctx.plugins.ws = longer[workspace]
  end
end

return Last
