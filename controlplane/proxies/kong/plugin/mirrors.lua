-- Copies requests to other backends, from a timer, so that no request waits for a copy or fails with it.
-- A copy that would pass a limit is not made.

local Handshake = require("kong.plugins.fleetgate.handshake")
local Tries = require("kong.plugins.fleetgate.tries")
local balancer = require("kong.runloop.balancer")
local clone = require("table.clone")
local http = require("resty.http")

local var = ngx.var
local timer_at = _G.native_timer_at -- Kong's own timers share a pool, which slow mirrors would drain.

local MIB = 1024 * 1024
local MOST_BODY = MIB
local MOST_ANSWER = 64 * 1024 -- Past this, closing the connection is cheaper than reading on.
local CONNECT_MS, WAIT_MS = 1000, 5000
local WARN_EVERY_SECONDS = 10
-- Under way in one worker. One mirror gets a quarter, so that a slow one leaves room for the rest.
local IN_ALL = { copies = 256, bytes = 32 * MIB }
local FOR_EACH = { copies = 64, bytes = 8 * MIB }

local HOP_BY_HOP = {
  "connection", "content-length", "expect", "keep-alive", "proxy", "proxy-connection", "te", "transfer-encoding",
  "upgrade",
}
local FORWARDED = { "for", "host", "path", "port", "prefix", "proto" }

local in_all, by_upstream = { copies = 0, bytes = 0 }, {}
local next_warning = 0

local Mirrors = {}

local function warn(service, cause)
  if ngx.now() >= next_warning then
    next_warning = ngx.now() + WARN_EVERY_SECONDS
    kong.log.warn("a request was not mirrored to ", service.host, ": ", cause)
  end
end

local function has_room(used, limits, bytes)
  return not used or used.copies < limits.copies and used.bytes + bytes <= limits.bytes
end

local function count(service, copies, bytes)
  local own = by_upstream[service.host] or { copies = 0, bytes = 0 }
  own.copies, own.bytes = own.copies + copies, own.bytes + bytes
  in_all.copies, in_all.bytes = in_all.copies + copies, in_all.bytes + bytes
  by_upstream[service.host] = own.copies > 0 and own or nil
end

local function exchange(client, service, data, request)
  local pool = table.concat({ "fleetgate-mirror", service.protocol, data.ip, data.port, service.trust }, "|")
  client:set_timeouts(CONNECT_MS, WAIT_MS, WAIT_MS)
  assert(client:connect({ scheme = "http", host = data.ip, port = data.port, pool = pool }))
  if service.protocol == "https" and client:get_reused_times() == 0 then
    assert(Handshake.verified(client.sock, service))
  end
  local answer = assert(client:request(clone(request))) -- It fills in what is missing.
  local give_up_at, size = ngx.now() + WAIT_MS / 1000, 0
  while size <= MOST_ANSWER and ngx.now() < give_up_at do
    local chunk, failure = answer.body_reader(8192)
    if not chunk then
      return answer.status, not failure and client:set_keepalive()
    end
    size = size + #chunk
  end
  return answer.status
end

local function deliver(service, request)
  local data = { type = "name", host = service.host, port = service.port, try_count = 0 }
  data.hash_value = tostring(math.random()) -- A timer has no request to hash.
  assert(balancer.execute(data, {}))
  local client = assert(http.new())
  local is_done, status, is_kept = pcall(exchange, client, service, data, request)
  if not is_kept then
    client:close()
  end
  Tries.release(data)
  assert(is_done, status)
end

local function send(is_exiting, service, request)
  local is_done, failure = true, nil
  if not is_exiting then
    is_done, failure = pcall(deliver, service, request)
  end
  count(service, -1, -request.size)
  if not is_done then
    warn(service, failure)
  end
end

-- nginx would read the whole body before proxying anyway, except on the routes that stream it.
local function read_body(ctx)
  local length = tonumber(var.http_content_length)
  local may_have_one = length ~= 0 and (length or var.http_transfer_encoding or ngx.req.http_version() >= 2)
  if not may_have_one then
    return ""
  elseif ctx.route.request_buffering == false or var.kong_proxy_mode == "grpc" then
    local method = ngx.req.get_method()
    return not length and (method == "GET" or method == "HEAD") and "" or nil, "its body is streamed"
  elseif length and length > MOST_BODY then
    return nil, "its body is over 1 MiB"
  end
  ngx.req.read_body()
  local file = ngx.req.get_body_file()
  local opened = file and io.open(file, "rb")
  local body = opened and opened:read(MOST_BODY + 1) or ngx.req.get_body_data() or not file and ""
  if opened then
    opened:close()
  end
  return body and #body <= MOST_BODY and body or nil, "its body is over 1 MiB"
end

-- The request as its own backend will get it.
local function copy_of(ctx)
  if var.upstream_upgrade ~= "" then
    return nil, "it is a WebSocket"
  end
  local body, cause = read_body(ctx)
  if not body then
    return nil, cause
  end
  local headers = ngx.req.get_headers(0)
  setmetatable(headers, nil)
  for name in (var.http_connection or ""):lower():gmatch("[^%s,]+") do
    headers[name] = nil
  end
  for _, name in ipairs(HOP_BY_HOP) do
    headers[name] = nil
  end
  for _, part in ipairs(FORWARDED) do
    local value = var["upstream_x_forwarded_" .. part]
    headers["x-forwarded-" .. part] = value ~= "" and value or nil
  end
  headers["x-real-ip"], headers.via = var.remote_addr, var.upstream_via
  headers.host = var.upstream_host ~= "" and var.upstream_host or nil
  return {
    method = ngx.req.get_method(),
    path = var.upstream_uri .. var.is_args .. (var.args or ""),
    headers = headers,
    body = body ~= "" and body or nil,
    size = #body,
  }
end

function Mirrors.last(mirrors, ctx)
  local request, cause
  for _, mirror in ipairs(mirrors) do
    local service = mirror.service
    if math.random() < mirror.share then
      if not (request or cause) then
        request, cause = copy_of(ctx)
      end
      if not request then
        return warn(service, cause)
      end
      local fits = has_room(in_all, IN_ALL, request.size)
        and has_room(by_upstream[service.host], FOR_EACH, request.size)
      if fits and timer_at(0, send, service, request) then
        count(service, 1, request.size)
      else
        warn(service, "too many copies are under way")
      end
    end
  end
end

return Mirrors
