-- What holds for a port before any route is known. It is the config of the plugin's one global instance.

local Clients = require("kong.plugins.fleetgate.clients")
local Hosts = require("kong.plugins.fleetgate.hosts")
local Plugins = require("kong.plugins.fleetgate.plugins")
local kong_tls = require("resty.kong.tls")
local runloop = require("kong.runloop.handler")
local ssl = require("ngx.ssl")

local var = ngx.var

local Listeners = {}

local prepared = setmetatable({}, { __mode = "k" })

-- By port, as the text that nginx gives.
local function ports_of(config)
  local ports = prepared[config]
  if not ports then
    ports = {}
    for _, each in ipairs(config.ports) do
      local port = { clients = each.clients and Clients.new(each.clients), hostnames = each.hostnames and {} }
      for _, hostname in ipairs(each.hostnames or {}) do
        port.hostnames[hostname] = hostname
      end
      ports[tostring(each.port)] = port
      ports.any_demands = ports.any_demands or (each.clients and not each.clients.optional)
    end
    -- Kong searches a whole config for vault references, at each handshake.
    prepared[config], config.ports = ports, nil
  end
  return ports
end

function Listeners.certificate(config)
  local ports = ports_of(config)
  if ports.any_demands then
    -- On every port, since clients keep sessions by name, and nginx resumes one port's on another.
    assert(kong_tls.disable_session_reuse())
  end
  local port = ports[tostring(assert(ssl.server_port()))]
  if port and port.clients then
    port.clients:ask()
  end
end

-- The most specific of the hostnames that covers the name.
local function listener_of(hostnames, name)
  local found, dot = hostnames[name], name:find(".", 2, true)
  while dot and not found do
    found, dot = hostnames["*" .. name:sub(dot)], name:find(".", dot + 1, true)
  end
  return found or hostnames["*"]
end

local function is_misdirected(hostnames)
  local server_name = var.ssl_server_name
  if not server_name or server_name == var.http_host then
    return false
  end
  local chosen, wanted = listener_of(hostnames, Hosts.normal(server_name)), listener_of(hostnames, Hosts.of_request())
  return chosen and wanted and chosen ~= wanted
end

-- Stands in for Kong's copy of the headers until the router reads it, so that it has other plugins' changes.
local WITH_SOCKET = {
  __index = function(_, name)
    local ctx, headers = ngx.ctx, ngx.req.get_headers()
    local host = var.http_host or "" -- HTTP/1.0 needs none.
    -- The router reads a port only after the first colon, so an IPv6 address, which no route names, is cut there.
    headers.host, ctx.fleetgate_sent_host = host:match("^[^:]*") .. ":" .. var.server_port, host
    ctx.cached_request_headers = headers
    return headers[name]
  end,
}

local function admit(config, ctx)
  local socket = var.server_port
  local port = ports_of(config)[socket]
  if port and port.clients and not port.clients.is_optional then
    if not port.clients:is_verified() then
      return kong.response.error(421, "This connection has no valid client certificate", { Connection = "close" })
    end
    ctx.fleetgate_verified = true
  end
  if port and port.hostnames and is_misdirected(port.hostnames) then
    return kong.response.error(421, "This connection is for another host")
  end
  -- The router takes the port from the Host header, or else through port_maps.
  if config.by_socket and (ctx.host_port ~= tonumber(socket) or (var.http_host or ""):find(":", 1, true)) then
    ctx.cached_request_headers = setmetatable({}, WITH_SOCKET)
  end
end

-- Every request passes here, so these follow Kong's own steps directly, and not as a plugin's phases.
function Listeners.start()
  local begin, route = runloop.rewrite.before, runloop.access.before
  function runloop.rewrite.before(ctx)
    begin(ctx)
    local config = Plugins.own_global()
    if config then
      ctx.workspace = kong.default_workspace -- As it is when a plugin answers.
      admit(config.listeners, ctx)
    end
  end
  function runloop.access.before(ctx)
    route(ctx)
    -- The backend gets the Host that the client sent.
    if ctx.fleetgate_sent_host and ctx.route and ctx.route.preserve_host then
      var.upstream_host = ctx.fleetgate_sent_host
    end
  end
end

return Listeners
