-- Kong adds these routes to its Admin API, so the admin listener's TLS and client checks cover them.

local Support = require("kong.plugins.fleetgate.support")

local function aside(status)
  return function()
    return kong.response.exit(status, { protocol = Support.PROTOCOL, live = false, cause = Support.cause })
  end
end

if Support.cause then
  return {
    ["/fleetgate/state"] = { GET = aside(200) },
    ["/fleetgate/delta"] = { POST = aside(501) },
    ["/fleetgate/config"] = { POST = aside(501) },
  }
end

if ngx.config.subsystem == "stream" then
  return { _stream = require("kong.plugins.fleetgate.acks").answer_http }
end

local Endpoints = require("kong.plugins.fleetgate.endpoints")

local function served_by(endpoint)
  return function(request)
    return kong.response.exit(endpoint(request.json))
  end
end

return {
  ["/fleetgate/state"] = { GET = served_by(Endpoints.state) },
  ["/fleetgate/delta"] = { POST = served_by(Endpoints.delta) },
  ["/fleetgate/config"] = { POST = served_by(Endpoints.config) },
}
