-- The `fleetgate` plugin: applies Fleetgate's deltas to a running DB-less Kong, with no reload.

local Support = require("kong.plugins.fleetgate.support")

local Worker = not Support.cause and require("kong.plugins.fleetgate.worker")
local Beacon = not Support.cause and require("kong.plugins.fleetgate.beacon")

local Handler = {
  VERSION = Support.PROTOCOL .. ".0.0",
  PRIORITY = 2000000, -- Above pre-function, so that no global plugin answers for the beacon.
}

function Handler.init_worker()
  if Worker then
    Worker.start()
  elseif ngx.worker.id() == 0 then
    kong.log.warn("the fleetgate plugin stands aside, so each change reloads the whole config: ", Support.cause)
  end
end

function Handler.access(_, config)
  if Beacon and config.beacon then
    return Beacon.answer()
  end
end

return Handler
