-- A rule's `retry`.
--
-- nginx itself tries again at once after a connection error or a timeout. Kong's template lets it do so for
-- no status, and it cannot wait. For those the request takes Kong's buffered proxying, where nginx's answer
-- is seen before the client gets it, and takes it again for each retry.

local Tries = require("kong.plugins.fleetgate.tries")
local balancer = require("kong.runloop.balancer")

local var = ngx.var

-- By method, whether nginx repeats it once it is sent. Buffered proxying would send one that it lacks as GET.
local IS_REPEATABLE = {
  GET = true, HEAD = true, PUT = true, DELETE = true, OPTIONS = true, TRACE = true, POST = false, PATCH = false,
}

local Retry = {}

local function can_buffer()
  return IS_REPEATABLE[ngx.req.get_method()] ~= nil
    and var.kong_proxy_mode == "http"
    and var.upstream_upgrade == ""
    and not (var.http_accept or ""):find("text/event-stream", 1, true)
end

local function calls_for_another(retry, state, status)
  if state.failure then
    return not state.failure.was_connected or IS_REPEATABLE[ngx.req.get_method()]
  end
  for _, code in ipairs(retry.codes) do
    if code == status then
      return true
    end
  end
  return false
end

local function report(data, failure, status)
  local handle = data.balancer_handle
  if not handle then
    return
  elseif not failure then
    data.balancer.report_http_status(handle, status)
  elseif status == 504 then
    data.balancer.report_timeout(handle)
  else
    data.balancer.report_tcp_failure(handle)
  end
end

-- Kong is shown a first try, since it would count the last one as an endpoint's failure whatever its status.
local function choose_again(ctx, state, status)
  local data = ctx.balancer_data
  local last_try = data.tries[data.try_count]
  last_try.state, last_try.code = "failed", status
  state.earlier = table.move(data.tries, 1, data.try_count, 1, {})
  data.try_count = 0
  if not balancer.execute(data, ctx) then
    data.try_count, state.earlier = #state.earlier, nil
    return false
  end
  if ctx.fleetgate_verify then -- Both of these are backend_tls.lua's.
    ctx.fleetgate_verify()
  end
  var.upstream_host = ctx.fleetgate_host or var.upstream_host
  return balancer.set_host_header(data, var.upstream_scheme, var.upstream_host)
end

local function respond(_, retry)
  local ctx = ngx.ctx
  local state, status = ctx.fleetgate_retry, ctx.buffered_status
  local backoff = retry.backoff_ms / 1000
  local has_time = not ctx.fleetgate_deadline or ngx.now() + backoff < ctx.fleetgate_deadline
  if not (state.left > 0 and has_time and calls_for_another(retry, state, status)) then
    return
  end
  report(ctx.balancer_data, state.failure, status)
  if backoff > 0 then
    ngx.sleep(backoff)
  end
  if not choose_again(ctx, state, status) then
    return
  end
  for name in pairs(ctx.buffered_headers) do
    ngx.header[name] = nil
  end
  state.left, state.failure = state.left - 1, nil
  ctx.KONG_UNEXPECTED, ctx.KONG_EXITED, ctx.buffered_proxying = nil, nil, true
  return require("kong").response() -- It answers the request, and so does not return.
end

local PLACE = { name = "fleetgate", handler = { response = respond } }

function Retry.last(retry, ctx)
  local data = ctx.balancer_data
  if not (retry.codes[1] or retry.backoff_ms > 0) or not can_buffer() then
    data.retries = retry.backoff_ms > 0 and 0 or retry.attempts
    return
  end
  local state = { left = retry.attempts }
  data.retries, ctx.buffered_proxying, ctx.fleetgate_retry = 0, true, state
  -- Ahead of other plugins' `response`, so that they see the last answer alone.
  local responders = ctx.plugins.response
  table.move(responders, 1, responders[0], 3)
  responders[0], responders[1], responders[2] = responders[0] + 2, PLACE, retry
  Tries.before_each(ctx, function()
    if state.earlier then -- For the logs.
      local present, count = data.tries[1], #state.earlier + 1
      table.move(state.earlier, 1, count - 1, 1, data.tries)
      data.tries[count], data.try_count, state.earlier = present, count, nil
    end
  end)
end

-- In the subrequest, this runs only for an answer that nginx made up itself.
function Retry.header_filter(_, ctx)
  if ngx.is_subrequest and ctx.fleetgate_retry then
    ctx.fleetgate_retry.failure = { was_connected = (var.upstream_connect_time or ""):find("%d") ~= nil }
  end
end

return Retry
