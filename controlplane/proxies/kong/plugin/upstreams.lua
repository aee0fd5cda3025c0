-- Remakes the balancers whose upstream or targets changed. The others keep their health and their state.

local Entities = require("kong.plugins.fleetgate.entities")
local Store = require("kong.plugins.fleetgate.store")
local Support = require("kong.plugins.fleetgate.support")
local balancers = require("kong.runloop.balancer.balancers")
local constants = require("kong.constants")
local healthcheckers = require("kong.runloop.balancer.healthcheckers")
local targets = require("kong.runloop.balancer.targets")

local Upstreams = {}

-- Kong makes a new worker's balancers on a timer, from a list that a delta must not outdate.
function Upstreams.await_start()
  balancers.create_balancers()
end

-- Kong schedules a DNS lookup for every target, even an address, and forgets one only at a whole load.
local function stop_lookups(balancer)
  local scheduled = Support.private("renewal_weak_cache")
  for _, target in ipairs(balancer.targets) do
    local key = balancer.upstream_id .. ":" .. target.target
    if scheduled[key] == target then
      scheduled[key] = nil
      Support.private("renewal_heap"):remove(key)
    end
  end
end

-- A request may be making this balancer from the targets that it read earlier.
local function settled_balancer(id)
  while Support.private("creating")[id] do
    ngx.sleep(0.001)
  end
  return balancers.get_balancer_by_id(id)
end

local function touched_by(changes)
  local ids = {}
  for id in pairs(changes.upstreams or {}) do
    ids[id] = true
  end
  for id, old in pairs(changes.targets or {}) do
    local new = Store.entity("targets", id)
    ids[(old or new).upstream.id] = true
    ids[(new or old).upstream.id] = true
  end
  return ids
end

-- Returns what `remove` needs. Routes use those upstreams until they are swapped.
function Upstreams.update(changes)
  local gone = { ids = {}, names = {} }
  for id in pairs(touched_by(changes)) do
    local upstream, old = Entities.select("upstreams", id), changes.upstreams and changes.upstreams[id]
    if upstream then
      local before = settled_balancer(id)
      assert(balancers.create_balancer(upstream, true))
      if before then
        stop_lookups(before)
      end
    else
      gone.ids[id] = true
    end
    if old and not (upstream and upstream.name == old.name) then
      gone.names[kong.default_workspace .. ":" .. old.name] = id
    end
  end
  return gone
end

function Upstreams.remove(gone)
  local by_name = Support.private("upstream_by_name")
  for name, id in pairs(gone.names) do
    if by_name[name] and by_name[name].id == id then
      by_name[name] = nil
    end
  end
  for id in pairs(gone.ids) do
    local balancer = settled_balancer(id)
    balancers.set_balancer(id, nil)
    targets.clean_targets_cache({ id = id })
    if balancer then
      stop_lookups(balancer)
      healthcheckers.stop_healthchecker(balancer, constants.CLEAR_HEALTH_STATUS_DELAY)
    end
  end
end

return Upstreams
