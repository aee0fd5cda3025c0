-- Turns away what the router cannot leave out of a route, and all the requests of a closed one.

local Hosts = require("kong.plugins.fleetgate.hosts")
local contains = require("kong.tools.table").table_contains

local var = ngx.var

local Refuse = {}

local function is_path(path, text)
  if path.type == "exact" then
    return text == path.value
  elseif path.type == "prefix" then
    return (text .. "/"):sub(1, #path.value + 1) == path.value .. "/"
  end
  return text:sub(1, #path.value) == path.value
end

local function is_for_others(config)
  local name = Hosts.of_request()
  if config.only_host and not Hosts.covers(config.only_host, name) then
    return true
  end
  for _, place in ipairs(config.places) do
    if Hosts.covers(place.host, name) and is_path(place.path, kong.request.get_path()) then
      return true
    end
  end
  return false
end

function Refuse.first(config, ctx)
  local port = tonumber(var.server_port)
  if (config.only_ports and not contains(config.only_ports, port))
    or (config.tls and var.https == "on")
    or ((config.only_host or config.places[1]) and is_for_others(config))
  then
    return kong.response.error(404, "no Route matched with those values")
  elseif config.status then
    return kong.response.exit(config.status)
  elseif config.verified_ports and contains(config.verified_ports, port) and not ctx.fleetgate_verified then
    return kong.response.error(500) -- The listener's own settings are missing.
  end
end

return Refuse
