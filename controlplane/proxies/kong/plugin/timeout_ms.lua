-- Bounds a request's whole exchange with its backends. The time starts with the first try.
-- nginx has timeouts only for each wait, so each try gets what is left, and a late response is cut off.

local Tries = require("kong.plugins.fleetgate.tries")

-- nginx's timers run on another clock, so one that was set for the deadline can seem to fire before it.
local LEAST_MS_FOR_A_RETRY = 5
local GRACE_SECONDS = 1 -- So that a wait that runs out still gets its 504.

local Timeout = {}

function Timeout.last(timeout_ms, ctx)
  ctx.fleetgate_seconds = timeout_ms / 1000
  Tries.before_each(ctx, function(data)
    ctx.fleetgate_deadline = ctx.fleetgate_deadline or ngx.now() + ctx.fleetgate_seconds
    local left = math.floor((ctx.fleetgate_deadline - ngx.now()) * 1000 + 0.5)
    if left < (data.try_count > 1 and LEAST_MS_FOR_A_RETRY or 1) then
      Tries.release(data)
      return ngx.exit(504)
    end
    data.connect_timeout = math.min(data.connect_timeout, left)
    data.send_timeout = math.min(data.send_timeout, left)
    data.read_timeout = math.min(data.read_timeout, left)
  end)
end

local function cut_off(ctx)
  repeat
    local deadline = ctx.fleetgate_deadline
    ngx.sleep(math.max(0, deadline and deadline - ngx.now() or ctx.fleetgate_seconds) + GRACE_SECONDS)
  until ctx.fleetgate_deadline and ngx.now() > ctx.fleetgate_deadline + GRACE_SECONDS / 2
  kong.log.err("the response outlasted its route's request timeout")
  return ngx.exit(ngx.HTTP_CLOSE) -- No answer can be sent while nginx is fetching one.
end

-- No filter runs while Kong holds a response. The thread ends with the request's answer.
function Timeout.watch_held_response(ctx)
  if ctx.fleetgate_seconds then
    assert(ngx.thread.spawn(cut_off, ctx))
  end
end

local function is_late(ctx)
  local is_backends = not (ctx.KONG_UNEXPECTED or ctx.KONG_EXITED or ctx.buffered_status)
  return is_backends and ctx.fleetgate_deadline and ngx.now() > ctx.fleetgate_deadline
end

function Timeout.header_filter(_, ctx)
  if is_late(ctx) then
    return kong.response.error(504)
  end
end

-- An error is the one way to break the connection here, so that the client does not take a part for the whole.
function Timeout.body_filter(_, ctx)
  if not ngx.arg[2] and is_late(ctx) then
    error("the response outlasted its route's request timeout", 0)
  end
end

return Timeout
