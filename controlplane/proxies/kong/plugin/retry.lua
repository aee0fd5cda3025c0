-- A rule's `retry`.
--
-- nginx itself tries again after a connection error or a timeout. Kong's template lets it do so for no status.
-- So with `codes` the request takes Kong's buffered proxying, where nginx's answer is seen before the client
-- gets it, and takes it again for each retry.

local Timeout = require("kong.plugins.fleetgate.timeout_ms")
local Tries = require("kong.plugins.fleetgate.tries")
local balancer = require("kong.runloop.balancer")

local var = ngx.var

-- Buffered proxying would send a method that it does not know as GET.
local KNOWN_METHODS = { GET = true, HEAD = true, PUT = true, POST = true, PATCH = true, DELETE = true, OPTIONS = true }
local CONDITIONS = { "If-Match", "If-None-Match", "If-Modified-Since", "If-Unmodified-Since" }

local Retry = {}

local function can_buffer()
  return KNOWN_METHODS[ngx.req.get_method()]
    and var.kong_proxy_mode == "http"
    and var.upstream_upgrade == ""
    and not (var.http_accept or ""):find("text/event-stream", 1, true)
end

local function is_listed(codes, status)
  for _, code in ipairs(codes) do
    if code == status then
      return true
    end
  end
  return false
end

-- Kong is shown a first try, since it would count the last one as an endpoint's failure whatever its status.
local function choose_again(ctx, retry)
  local data = ctx.balancer_data
  local count = data.try_count
  data.try_count = 0
  if not balancer.execute(data, ctx) then
    data.try_count = count
    return false
  end
  data.retries, ctx.fleetgate_tries = retry.attempts - count, table.move(data.tries, 1, count, 1, {})
  if ctx.fleetgate_verify then -- Both of these are backend_tls.lua's.
    ctx.fleetgate_verify()
  end
  var.upstream_host = ctx.fleetgate_host_before_tls or var.upstream_host
  return balancer.set_host_header(data, var.upstream_scheme, var.upstream_host)
end

local function restore_tries(data)
  local ctx = ngx.ctx
  local earlier = ctx.fleetgate_tries
  if earlier then
    earlier[#earlier + 1] = data.tries[1]
    table.move(earlier, 1, #earlier, 1, data.tries)
    data.try_count, ctx.fleetgate_tries = #earlier, nil
  end
end

-- Returns only if the held response is the last.
local function try_again(retry, ctx)
  local data, status, backoff = ctx.balancer_data, ctx.buffered_status, retry.backoff_ms / 1000
  local has_time = not ctx.fleetgate_deadline or ngx.now() + backoff < ctx.fleetgate_deadline
  if data.try_count > retry.attempts or not has_time or not is_listed(retry.codes, status) then
    return
  end
  local try = data.tries[data.try_count]
  try.state, try.code = "next", status
  if data.balancer_handle then
    data.balancer.report_http_status(data.balancer_handle, status)
  end
  if backoff > 0 then
    ngx.sleep(backoff)
  end
  if not choose_again(ctx, retry) then
    return
  end
  for name in pairs(ctx.buffered_headers) do
    ngx.header[name] = nil
  end
  ctx.buffered_status = nil
  return require("kong").response() -- It answers the request, and so does not return.
end

local function respond(_, retry)
  try_again(retry, ngx.ctx)
  -- The backend has judged these. nginx would again, by the new ETag, and fail a write that was made.
  for _, name in ipairs(CONDITIONS) do
    ngx.req.clear_header(name)
  end
end

-- Kong gives a held response that broke off an error's body, but keeps its status, even 200.
local function report_break()
  local ctx = ngx.ctx
  if ctx.KONG_PROXIED and not (ctx.buffered_status or ctx.KONG_UNEXPECTED) then
    ctx.KONG_UNEXPECTED = true -- As for any failure to proxy.
    if ngx.status < 502 or ngx.status > 504 then
      return kong.response.error(502)
    end
  end
end

local PLACE = { name = "fleetgate", handler = { response = respond, header_filter = report_break } }

-- Ahead of other plugins, so that they see the last answer alone.
local function go_first(plugins, retry)
  table.move(plugins, 1, plugins[0], 3)
  plugins[0], plugins[1], plugins[2] = plugins[0] + 2, PLACE, retry
end

function Retry.last(retry, ctx)
  ctx.balancer_data.retries = retry.attempts
  if retry.codes[1] and can_buffer() then
    ctx.buffered_proxying = true
    go_first(ctx.plugins.response, retry)
    go_first(ctx.plugins.header_filter, retry)
    Tries.before_each(ctx, restore_tries)
    Timeout.watch_held_response(ctx)
  end
end

return Retry
