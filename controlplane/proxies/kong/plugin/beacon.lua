-- Tells, on the proxy port, whether every worker serves the config that the request's host names.

local Acks = require("kong.plugins.fleetgate.acks")
local Store = require("kong.plugins.fleetgate.store")

local HOST_SUFFIX = ".fleetgate.invalid"
local SERVING, NOT_SERVING = 308, 426

local Beacon = {}

function Beacon.first()
  local version, hash = Store.version()
  local is_serving = hash and kong.request.get_host() == hash .. HOST_SUFFIX and #Acks.lagging(version) == 0
  return kong.response.exit(is_serving and SERVING or NOT_SERVING, "")
end

return Beacon
