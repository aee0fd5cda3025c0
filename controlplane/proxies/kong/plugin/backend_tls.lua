-- A BackendTLSPolicy, with the client's Host kept.
--
-- Kong's template gives nginx one variable for the Host header and for the TLS name. nginx reads it for the
-- header before a try and for the name during it, so it is changed in between.
--
-- nginx checks no name but that one. For `subjectAltNames` the plugin shakes hands with the endpoint itself,
-- and then has nginx trust the one certificate that it has seen to be right.

local Handshake = require("kong.plugins.fleetgate.handshake")
local Store = require("resty.openssl.x509.store")
local Tries = require("kong.plugins.fleetgate.tries")
local balancer = require("kong.runloop.balancer")
local kong_tls = require("resty.kong.tls")
local lrucache = require("resty.lrucache")

local var = ngx.var

local PIN_SECONDS, REFUSAL_SECONDS = 10, 1
local MOST_PINS = 4096
local MOST_PROBE_MS = 5000
local TRUST_NOTHING = assert(Store.new())

local pins = assert(lrucache.new(MOST_PINS))

local BackendTls = {}

local function key_of(service, data)
  return service.trust .. data.ip .. ":" .. data.port
end

local function probe(service, data)
  local socket = ngx.socket.tcp()
  socket:settimeout(math.min(data.connect_timeout, MOST_PROBE_MS))
  local chain, failure = socket:connect(data.ip, data.port, { pool = "fleetgate-probe" })
  if chain then
    chain, failure = Handshake.verified(socket, service)
  end
  socket:close()
  if not chain then
    kong.log.warn("the backend ", data.ip, ":", data.port, " of ", service.name, " is not verified: ", failure)
    return TRUST_NOTHING
  end
  local store = assert(Store.new())
  assert(store:add(chain[1]))
  assert(store:set_flags(Store.verify_flags.X509_V_FLAG_PARTIAL_CHAIN))
  return store
end

local function pin_of(service, data)
  local key = key_of(service, data)
  local pin = pins:get(key)
  if not pin then
    pin = probe(service, data)
    pins:set(key, pin, pin == TRUST_NOTHING and REFUSAL_SECONDS or PIN_SECONDS)
  end
  return pin
end

-- A retry cannot wait for a handshake, and a certificate that was right a while ago is still right.
local function last_pin(key)
  local fresh, stale = pins:get(key)
  return fresh or stale or TRUST_NOTHING
end

-- Chooses the first try's endpoint ahead of Kong, since a handshake can be waited for only now.
-- Returns false if Kong has no endpoint to offer, and answers the request if none is verified.
local function choose_verified(service, ctx)
  local data = ctx.balancer_data
  local give_up_at = ngx.now() + data.connect_timeout / 1000
  for _ = 0, data.retries do
    if not balancer.execute(data, ctx) then
      return false
    elseif pin_of(service, data) ~= TRUST_NOTHING then
      return true
    elseif ngx.now() >= give_up_at then
      break
    end
  end
  Tries.release(data)
  return kong.response.error(502, "An invalid response was received from the upstream server")
end

local function pin(service, ctx)
  assert(kong_tls.set_upstream_ssl_trusted_store(TRUST_NOTHING))
  local data = ctx.balancer_data
  local upstream, tried = data.host, nil
  if choose_verified(service, ctx) then
    if var.upstream_host == "" then
      balancer.set_host_header(data, service.protocol, "")
    end
    data.type, data.host = "address", data.ip -- Kong balances only a name.
  end
  Tries.before_each(ctx, function()
    data.type, data.host = "name", upstream
    local previous = data.tries[data.try_count - 1]
    if previous and previous.code == 502 then
      pins:set(tried, last_pin(tried), -1) -- The next request looks again: the certificate may be a new one.
    end
    tried = key_of(service, data)
    assert(kong_tls.set_upstream_ssl_trusted_store(last_pin(tried)))
  end)
  function ctx.fleetgate_verify()
    pin_of(service, data)
  end
end

function BackendTls.apply(service, ctx)
  if service.names then
    pin(service, ctx)
  end
  Tries.before_each(ctx, function(data)
    -- nginx drops all from the colon on. Kong does not, and so keeps idle connections apart by what was verified.
    data.scheme = "https" -- It does that for this scheme alone, and here reads it for nothing else.
    local name = service.server_name .. ":" .. service.trust
    if var.upstream_host ~= name then
      ctx.fleetgate_host_before_tls, var.upstream_host = var.upstream_host, name
    end
  end)
end

return BackendTls
