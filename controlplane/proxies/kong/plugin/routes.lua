-- Changes the worker's router.

local Entities = require("kong.plugins.fleetgate.entities")
local Matches = require("kong.plugins.fleetgate.matches")
local Store = require("kong.plugins.fleetgate.store")
local fields = require("kong.router.fields")
local nkeys = require("table.nkeys")
local runloop = require("kong.runloop.handler")
local transform = require("kong.router.transform")

local MODULES = { expressions = "kong.router.expressions", traditional_compatible = "kong.router.compat" }

local Routes = {}

local function nothing() end

local function empty_caches(router)
  router.cache:flush_all()
  router.cache_neg:flush_all()
end

-- By id, what each route was before, or false. The router holds a route's service too.
local function touched_by(changes)
  local routes = {}
  for id, old in pairs(changes.routes or {}) do
    routes[id] = old
  end
  for service_id, old_service in pairs(changes.services or {}) do
    for _, id in ipairs(old_service and Store.referrers("routes", "service", service_id) or {}) do
      if routes[id] == nil then
        routes[id] = Entities.select("routes", id)
      end
    end
  end
  return routes
end

-- As Kong chooses them for this subsystem.
local function to_serve(ids)
  local pairs_, services = {}, {}
  for id in pairs(ids) do
    local route = Entities.select("routes", id)
    if route and Entities.runs_here(route.protocols) then
      local service = route.service and (services[route.service.id] or Entities.select("services", route.service.id))
      if service then
        services[service.id] = service
      end
      if not service or service.enabled ~= false then
        pairs_[#pairs_ + 1] = {
          route = route,
          service = service and Entities.runs_here({ service.protocol }) and service or nil,
        }
      end
    end
  end
  return pairs_
end

-- Kong splits a route with paths of several lengths into matchers with ids of their own.
local function matcher_ids(old_routes)
  local pairs_, ids = {}, {}
  for _, old in pairs(old_routes) do
    ids[#ids + 1] = old and old.id or nil
    pairs_[#pairs_ + 1] = old and { route = old } or nil
  end
  for _, each in ipairs(transform.split_routes_and_services_by_path(pairs_)) do
    ids[#ids + 1] = each.route.original_route and each.route.id or nil
  end
  return ids
end

-- Kong's own builder works out the matchers, into a stand-in, since it yields as it goes.
local function planned(module, live, pairs_)
  local matchers = {}
  local recorder = {
    add_matcher = function(_, priority, id, expression)
      matchers[id] = { priority = priority, expression = expression }
      return true
    end,
    get_fields = function()
      return {}
    end,
  }
  local plan = { router = recorder, routes = {}, services = {}, updated_at = 0, matchers = matchers }
  return assert(require(module).new(pairs_, live.cache, live.cache_neg, plan))
end

local function swap(live, old_ids, plan)
  for _, id in ipairs(old_ids) do
    Matches.removing(live, id)
    live.router:remove_matcher(id)
    live.routes[id], live.services[id] = nil, nil
  end
  local total = nkeys(plan.matchers)
  for id, matcher in pairs(plan.matchers) do
    local is_added, failure = live.router:add_matcher(matcher.priority, id, matcher.expression)
    if is_added then
      live.routes[id], live.services[id] = plan.routes[id], plan.services[id]
      Matches.adding(live, id, matcher, total)
    else
      kong.log.err("fleetgate: could not add route ", id, ": ", failure) -- A whole load leaves it out too.
    end
  end
  -- The router reads from a request, and keys its caches by, the fields that some route uses.
  local in_use = live.router:get_fields()
  if table.concat(in_use, " ") ~= table.concat(live.fields.fields, " ") then
    live.fields = fields.new(in_use)
    empty_caches(live)
  end
end

-- The traditional router can only be built whole. Kong puts it to use, and empties its caches, at once.
local function prepare_traditional()
  local live = runloop._get_updated_router()
  assert(runloop.build_router())
  local built = runloop._get_updated_router()
  runloop._set_router(live)
  return function()
    runloop._set_router(built)
  end
end

-- Nothing may yield between this and the function that it returns, which changes what requests see.
function Routes.prepare(changes)
  local touched = touched_by(changes)
  local module = MODULES[kong.configuration.router_flavor]
  if not next(touched) then
    return nothing
  elseif not module then
    return prepare_traditional()
  end
  local live = runloop._get_updated_router()
  local old_ids, plan = matcher_ids(touched), planned(module, live, to_serve(touched))
  return function()
    swap(live, old_ids, plan)
  end
end

-- Part way through a whole load Kong reads its caches itself again, and would trust answers that deltas outdated.
function Routes.forget_answers()
  if MODULES[kong.configuration.router_flavor] then
    empty_caches(runloop._get_updated_router())
  end
end

-- A whole load edits the router in use, and swaps the plugins later. This gives it an empty router to fill,
-- which passes requests to the present one until then. Returns a function to call when the load has ended.
function Routes.load_aside()
  local module = MODULES[kong.configuration.router_flavor]
  if not module then
    return nothing
  end
  local live, plugins = runloop._get_updated_router(), runloop.get_plugins_iterator()
  local aside = assert(require(module).new({}, live.cache, live.cache_neg))
  local function take_over()
    if rawget(aside, "exec") and runloop.get_plugins_iterator() ~= plugins then
      aside.exec = nil
      empty_caches(aside)
      return true
    end
  end
  function aside.exec(_, ctx)
    return (take_over() and aside or live):exec(ctx)
  end
  runloop._set_router(aside)
  return take_over
end

return Routes
