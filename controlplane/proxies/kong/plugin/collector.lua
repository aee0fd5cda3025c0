-- Gives a request the plugins that were in force when its route was matched.
--
-- Kong looks them up only after it has prepared the balancer, which yields on a worker's first request and can yield
-- for a certificate. A change that took the route away meanwhile would leave that request with no guard.

local PluginsIterator = require("kong.runloop.plugins_iterator")
local runloop = require("kong.runloop.handler")

-- Kong begins such a request again, but keeps its match.
local MATCHED_ONCE = { grpc = true, grpcs = true }

local Collector = {}

local kongs_collector

local function collect(iterator, ctx)
  local workspace = ctx.fleetgate_plugins
  -- Where ours is the only plugin in use, a route without it costs what it would on a Kong with no plugins.
  local own = workspace and workspace.plugins[0] == 1 and workspace.combos.fleetgate
  if own and ctx.route and not own[PluginsIterator.build_compound_key(ctx.route.id)] then
    return nil
  elseif workspace and workspace ~= iterator.ws[kong.default_workspace] then
    iterator = { ws = { [ctx.workspace] = workspace } }
  end
  return kongs_collector(iterator, ctx)
end

local function remembering(route)
  return function(ctx)
    if not (ctx.service and MATCHED_ONCE[ctx.service.protocol]) then
      ctx.fleetgate_plugins = runloop.get_plugins_iterator().ws[kong.default_workspace]
    end
    local is_handed_on = route(ctx)
    local iterator = runloop.get_plugins_iterator()
    if iterator.get_collecting_iterator ~= collect then -- Each whole load makes a new iterator.
      kongs_collector, iterator.get_collecting_iterator = iterator.get_collecting_iterator, collect
    end
    if ctx.fleetgate_plugins ~= iterator.ws[kong.default_workspace] then
      iterator.has_plugins = true -- Kong collects nothing if the change left no plugin.
    end
    return is_handed_on
  end
end

function Collector.start()
  runloop.access.before = remembering(runloop.access.before)
  runloop.preread.before = remembering(runloop.preread.before)
end

return Collector
