-- Answers with a redirect. A part of the location that the config leaves out is the request's own.

local Hosts = require("kong.plugins.fleetgate.hosts")

local var = ngx.var
local DEFAULT_PORTS = { http = 80, https = 443 }

local Redirect = {}

local function encoded(byte)
  return ("%%%02X"):format(byte:byte())
end

local function path_of(change)
  if not change then
    return kong.request.get_raw_path()
  elseif not change.replaces then
    return change.text
  end
  local rest = kong.request.get_path():sub(change.replaces + 1) -- It is decoded, as the router saw it.
  if change.replaces == 0 and rest == "/" then
    return change.text
  end
  return change.text .. rest:gsub("[^%w/%%:@!$&'()*+,;=._~-]", encoded)
end

function Redirect.last(config)
  local scheme, host = config.scheme or kong.request.get_scheme(), config.host or kong.request.get_host()
  local port = config.port or tonumber((select(2, Hosts.split(var.http_host or ""))))
  if port and port ~= DEFAULT_PORTS[scheme] then
    host = host .. ":" .. port
  end
  local path = path_of(config.path)
  local location = scheme .. "://" .. host .. (path == "" and "/" or path) .. var.is_args .. (var.args or "")
  return kong.response.exit(config.status, nil, { Location = location })
end

return Redirect
