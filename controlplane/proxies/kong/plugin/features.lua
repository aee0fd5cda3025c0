-- Runs the features that a route's config names. Each is a field of schema.lua and a file of the same name.
--
-- A feature has any of these functions, which get its part of the config and the request's context:
--   first          in the access phase, before every other plugin
--   last           in the access phase, once every other plugin has let the request through
--   header_filter, body_filter, log
--                  after every other plugin, also if one of them answered
-- One that answers the request, with kong.response.exit, ends the access phase.

local Last = require("kong.plugins.fleetgate.last")

-- In the order in which they run.
local NAMES = {
  "beacon",
  "refuse",
  "redirect",
  "failing_share",
  "rewrite_path",
  "request_headers",
  "echo_method",
  "backends",
  "mirrors",
  "timeout_ms",
  "retry",
}

local function runner(step)
  local names, functions = {}, {}
  for _, name in ipairs(NAMES) do
    local run = require("kong.plugins.fleetgate." .. name)[step]
    if run then
      names[#names + 1], functions[#functions + 1] = name, run
    end
  end
  return names[1] and function(_, config)
    local ctx = ngx.ctx
    for index = 1, #names do
      local part = config[names[index]]
      if part then
        functions[index](part, ctx)
      end
    end
  end
end

local run_first = runner("first")
local append_last = Last.appender({
  no_service = true,
  no_consumer = true,
  access = runner("last"),
  header_filter = runner("header_filter"),
  body_filter = runner("body_filter"),
  log = runner("log"),
})

local Features = {}

function Features.access(handler, config)
  append_last(ngx.ctx)
  return run_first(handler, config)
end

return Features
