-- Changes the worker's plugins iterator, which says which plugins run for a route, a service and a consumer.
-- A request in flight keeps the tables that it began with, so they are copied and never edited.

local Entities = require("kong.plugins.fleetgate.entities")
local PluginsIterator = require("kong.runloop.plugins_iterator")
local clone = require("table.clone")
local runloop = require("kong.runloop.handler")

local Plugins = {}

local function nothing() end

local function scope_of(plugin)
  return plugin.route and plugin.route.id, plugin.service and plugin.service.id, plugin.consumer and plugin.consumer.id
end

-- Each prepare function may yield. The function that it returns does not.
function Plugins.prepare_all()
  local fresh = assert(PluginsIterator.new("init"))
  return function()
    local live = runloop.get_plugins_iterator()
    live.ws, live.globals, live.has_plugins = fresh.ws, fresh.globals, fresh.has_plugins
    live.configure = fresh.configure
    if ngx.get_phase() ~= "init_worker" then -- There Kong calls it later.
      live:configure()
    end
  end
end

-- The fields that Kong adds to each config, and that plugins read.
local function config_of(plugin)
  local config = plugin.config or {}
  config.route_id, config.service_id, config.consumer_id = scope_of(plugin)
  config.plugin_instance_name, config.__plugin_id, config.__ws_id = plugin.instance_name, plugin.id, plugin.ws_id
  config.__key__ = kong.db.plugins:cache_key(
    plugin.name, config.route_id, config.service_id, config.consumer_id, nil, plugin.ws_id
  )
  config.__seq__ = ngx.shared.kong:incr("plugins_iterator:__seq__", 1, 0, 0) or 0
  return config
end

-- Global plugins, the first of a type, and types that are told of all their configs are more than a table entry.
local function is_an_entry(live, plugin)
  local route, service, consumer = scope_of(plugin)
  if not (route or service or consumer) then
    return false
  end
  for _, loaded in ipairs(live.loaded) do
    if loaded.name == plugin.name then
      return not loaded.handler.configure and live.ws[kong.default_workspace].combos[plugin.name] ~= nil
    end
  end
  return false
end

function Plugins.prepare(changes)
  if changes.vaults then
    return Plugins.prepare_all() -- Any config may refer to one.
  elseif not changes.plugins then
    return nothing
  end
  local live = runloop.get_plugins_iterator()
  local workspace = clone(live.ws[kong.default_workspace])
  local originals = workspace.combos
  workspace.combos = clone(originals)

  local function put(plugin, config)
    if workspace.combos[plugin.name] == originals[plugin.name] then
      workspace.combos[plugin.name] = clone(originals[plugin.name])
    end
    workspace.combos[plugin.name][PluginsIterator.build_compound_key(scope_of(plugin))] = config
  end

  -- All go before any comes, since a place may pass from one plugin to another.
  for id, old in pairs(changes.plugins) do
    local configs = old and originals[old.name]
    local config = configs and configs[PluginsIterator.build_compound_key(scope_of(old))]
    if config and config.__plugin_id == id then
      if not is_an_entry(live, old) then
        return Plugins.prepare_all()
      end
      put(old, nil)
    end
  end
  for id in pairs(changes.plugins) do
    local new = Entities.select("plugins", id)
    if new and new.enabled and Entities.runs_here(new.protocols) then
      if not is_an_entry(live, new) then
        return Plugins.prepare_all()
      end
      put(new, config_of(new))
    end
  end
  return function()
    live.ws[kong.default_workspace] = workspace
  end
end

return Plugins
