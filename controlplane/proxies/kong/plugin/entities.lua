-- Reads entities as Kong's own builders do.

local EVERY_WORKSPACE = { workspace = ngx.null, show_ws_id = true }

local Entities = {}

function Entities.select(section, id)
  local entity, failure = kong.db[section]:select({ id = id }, EVERY_WORKSPACE)
  assert(not failure, failure)
  return entity
end

local SUBSYSTEMS = require("kong.constants").PROTOCOLS_WITH_SUBSYSTEM

-- Whether any of the protocols belongs to this Lua VM, which is either HTTP's or the streams'.
function Entities.runs_here(protocols)
  for _, protocol in ipairs(protocols) do
    if SUBSYSTEMS[protocol] == ngx.config.subsystem then
      return true
    end
  end
  return false
end

return Entities
