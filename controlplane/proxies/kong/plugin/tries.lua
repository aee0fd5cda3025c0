-- Lets a feature act before each of nginx's tries to reach a backend. Kong has no such phase for plugins.
-- Its balancer phase reads the chosen address from a table of the request's own, and that read is the cue:
-- the request's headers are written by then, and its connection, timeouts and TLS name are not yet chosen.

local Tries = {}

local function watch(data)
  local address, told = data.ip, nil
  local watcher = { callbacks = {} }

  function watcher.__index(_, field)
    if field ~= "ip" then
      return nil
    end
    local try = data.tries[data.try_count]
    if try ~= told and ngx.get_phase() == "balancer" then
      told = try
      for _, callback in ipairs(watcher.callbacks) do
        callback(data)
      end
    end
    return address
  end

  function watcher.__newindex(_, field, value)
    if field == "ip" then
      address = value
    else
      rawset(data, field, value)
    end
  end

  data.ip = nil
  setmetatable(data, watcher)
  return watcher
end

-- The callback gets the request's `balancer_data`, and must not yield.
function Tries.before_each(ctx, callback)
  table.insert((getmetatable(ctx.balancer_data) or watch(ctx.balancer_data)).callbacks, callback)
end

-- Gives back the endpoint that was chosen, with nothing said of its health.
function Tries.release(data)
  local handle = data.balancer_handle
  if handle and handle.release then
    handle:release()
  end
  data.balancer_handle = nil
end

return Tries
