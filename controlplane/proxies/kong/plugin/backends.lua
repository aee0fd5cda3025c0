-- Sends each request to one of a rule's backends, each a Kong service with filters of its own.
-- The draw comes first, so that Kong runs the plugins of the service that is drawn. It changes only the
-- request's context, and nothing is sent unless every plugin lets the request through.

local BackendTls = require("kong.plugins.fleetgate.backend_tls")
local Mirrors = require("kong.plugins.fleetgate.mirrors")
local RequestHeaders = require("kong.plugins.fleetgate.request_headers")
local balancers = require("kong.runloop.balancer.balancers")
local upstream_ssl = require("kong.runloop.upstream_ssl")

local var = ngx.var
local IS_GRPC = { grpc = true, grpcs = true }

local Backends = {}

local function draw(backends)
  local total = 0
  for _, backend in ipairs(backends) do
    total = total + backend.weight
  end
  local point = math.random() * total
  for _, backend in ipairs(backends) do
    point = point - backend.weight
    if point < 0 then
      return backend
    end
  end
  return backends[#backends]
end

local function can_serve(backend)
  local balancer = balancers.get_balancer(backend.service)
  return balancer and balancer.healthy
end

-- The share of a backend with no healthy endpoint goes to the others, as when they share an upstream.
local function choose(backends)
  local drawn = draw(backends)
  if not backends[2] or can_serve(drawn) then
    return drawn
  end
  local serving = {}
  for _, backend in ipairs(backends) do
    serving[#serving + 1] = can_serve(backend) and backend or nil
  end
  return draw(serving) or drawn
end

function Backends.first(backends, ctx)
  local backend = ctx.fleetgate_backend or choose(backends)
  local service, data = backend.service, ctx.balancer_data
  ctx.fleetgate_backend, ctx.service = backend, service
  if IS_GRPC[service.protocol] and var.kong_proxy_mode ~= "grpc" then
    return ngx.exec("@grpc") -- The access phase starts again there, and no other plugin has run yet.
  end
  var.upstream_scheme = service.protocol
  data.scheme, data.host, data.port, data.retries = service.protocol, service.host, service.port, service.retries
  data.connect_timeout, data.send_timeout = service.connect_timeout, service.write_timeout
  data.read_timeout = service.read_timeout
  if service.path then
    local path = var.upstream_uri
    var.upstream_uri = path == "/" and service.path or service.path:gsub("/$", "") .. path
  end
  upstream_ssl.set_service_ssl(ctx)
end

local function rewrite_path(change, protocol)
  local path = change.text
  if change.replaces then
    local rest = kong.request.get_path():sub(change.replaces + 1)
    path = path .. ((change.replaces == 0 and rest == "/") and "" or rest)
  end
  path = path == "" and "/" or path
  kong.service.request.set_path(path)
  if IS_GRPC[protocol] then
    ngx.req.set_uri(ngx.unescape_uri((path:gsub("%+", "%%2B"))), false, true) -- grpc_pass takes no path.
  end
end

function Backends.last(_, ctx)
  local backend = ctx.fleetgate_backend
  if backend.request_headers then
    RequestHeaders.change(backend.request_headers, kong.service.request)
  end
  if backend.host then
    kong.service.request.set_header("Host", backend.host)
  end
  if backend.path then
    rewrite_path(backend.path, backend.service.protocol)
  end
  if backend.service.server_name then
    BackendTls.apply(backend.service, ctx)
  end
  if backend.mirrors then
    Mirrors.last(backend.mirrors, ctx)
  end
end

-- Only what the backend itself answers is changed, so that a failed request pins no client to it.
function Backends.header_filter(_, ctx)
  local backend = ctx.fleetgate_backend
  if backend and backend.response_headers and ctx.KONG_PROXIED and not ctx.KONG_UNEXPECTED then
    RequestHeaders.change(backend.response_headers, kong.response)
  end
end

return Backends
