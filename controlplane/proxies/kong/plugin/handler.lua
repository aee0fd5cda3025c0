-- The `fleetgate` plugin: applies Fleetgate's deltas to a running DB-less Kong, with no reload,
-- and does for a route what no bundled plugin can.

local Support = require("kong.plugins.fleetgate.support")

local Worker = not Support.cause and require("kong.plugins.fleetgate.worker")
local Collector = not Support.cause and require("kong.plugins.fleetgate.collector")
local Features = not Support.cause and require("kong.plugins.fleetgate.features")
local Listeners = not Support.cause and require("kong.plugins.fleetgate.listeners")

-- It has no `configure`, which each delta that touches one instance would have to call with them all.
local Handler = {
  VERSION = Support.PROTOCOL .. ".0.0",
  PRIORITY = 2000000, -- Above pre-function, so that no global plugin answers for the beacon.
  -- Kong then looks for an instance by the route alone, which is all that other routes pay.
  no_service = true,
  no_consumer = true,
}

function Handler.init_worker()
  if Worker then
    Collector.start()
    Listeners.start()
    Worker.start()
  elseif ngx.worker.id() == 0 then
    kong.log.warn("the fleetgate plugin stands aside, so each change reloads the whole config: ", Support.cause)
  end
end

if Support.cause then
  -- An instance may hold a guard, so where it cannot run its route is closed.
  function Handler.access()
    return kong.response.error(500)
  end
  return Handler
end

-- Kong runs this for the global instance alone.
function Handler.certificate(_, config)
  return Listeners.certificate(config.listeners)
end

function Handler.access(handler, config)
  if not config.listeners then
    return Features.access(handler, config)
  end
end

return Handler
