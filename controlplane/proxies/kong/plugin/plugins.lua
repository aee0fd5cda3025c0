-- Changes the worker's plugins iterator, which says which plugins run for a route, a service and a consumer.
-- A request in flight keeps the tables that it began with, so they are copied and never edited.

local Entities = require("kong.plugins.fleetgate.entities")
local PluginsIterator = require("kong.runloop.plugins_iterator")
local clone = require("table.clone")
local dynamic_hook = require("kong.dynamic_hook")
local runloop = require("kong.runloop.handler")

local GLOBAL_SCOPE, SET_ASIDE = PluginsIterator.build_compound_key(), "aside"

local Plugins = {}

local function nothing() end

local function scope_of(plugin)
  return plugin.route and plugin.route.id, plugin.service and plugin.service.id, plugin.consumer and plugin.consumer.id
end

local function config_in(by_scope, scope)
  return by_scope[scope] or scope == GLOBAL_SCOPE and by_scope[SET_ASIDE] or nil
end

-- The config of our own global instance, if any. It is moved to where Kong does not look for a route's plugins,
-- since running one costs each request a coroutine and a search for vault references.
function Plugins.own_global()
  local workspace = runloop.get_plugins_iterator().ws[kong.default_workspace]
  local by_scope = workspace and workspace.combos.fleetgate
  if by_scope and by_scope[GLOBAL_SCOPE] then
    by_scope[SET_ASIDE], by_scope[GLOBAL_SCOPE] = by_scope[GLOBAL_SCOPE], nil
  end
  return by_scope and by_scope[SET_ASIDE]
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

-- By type, then by scope. Also returns the types that changed.
local function edited_configs(originals, changes)
  local configs, changed = clone(originals), {}
  local function put(plugin, config)
    if not changed[plugin.name] then
      changed[plugin.name], configs[plugin.name] = true, clone(originals[plugin.name] or {})
    end
    local by_scope, scope = configs[plugin.name], PluginsIterator.build_compound_key(scope_of(plugin))
    by_scope[scope] = config
    if scope == GLOBAL_SCOPE then
      by_scope[SET_ASIDE] = nil
    end
  end
  -- All go before any comes, since a scope may pass from one plugin to another.
  for id, old in pairs(changes) do
    local config = old and config_in(originals[old.name] or {}, PluginsIterator.build_compound_key(scope_of(old)))
    if config and config.__plugin_id == id then
      put(old, nil)
    end
  end
  for id in pairs(changes) do
    local new = Entities.select("plugins", id)
    if new and new.enabled and Entities.runs_here(new.protocols) then
      put(new, config_of(new))
    end
  end
  for name in pairs(changed) do
    configs[name] = next(configs[name]) and configs[name] or nil
  end
  return configs, changed
end

-- Kong's lists keep their length at index 0.
local function append(list, value)
  list[0] = list[0] + 1
  list[list[0]] = value
end

-- The types in use, in the order in which they run.
local function in_use(live, configs)
  local types = { [0] = 0 }
  for _, loaded in ipairs(live.loaded) do
    if configs[loaded.name] then
      append(types, loaded)
    end
  end
  return types
end

-- For each phase that can run before a route is known, each global plugin's type and then its config.
local function globals_of(live, types, configs)
  local globals = {}
  for phase, earlier in pairs(live.globals) do
    globals[phase] = earlier[0] and { [0] = 0 } or nil
  end
  for phase, list in pairs(globals) do
    for _, loaded in ipairs(types) do
      local config = config_in(configs[loaded.name], GLOBAL_SCOPE)
      if config and loaded.handler[phase] then
        append(list, loaded)
        append(list, config)
      end
    end
  end
  return globals
end

-- Some types, such as prometheus, are told of all their configs whenever one changes.
local function tell(loaded, by_scope)
  local configs = by_scope and {}
  for _, config in pairs(by_scope or {}) do
    configs[#configs + 1] = config
  end
  table.sort(configs or {}, function(one, other)
    return one.__plugin_id < other.__plugin_id
  end)
  if loaded.name == "opentelemetry" then
    dynamic_hook.disable_by_default("observability_logs") -- It only ever turns this on.
  end
  local has_heard, failure = pcall(loaded.handler.configure, loaded.handler, configs)
  if not has_heard then
    kong.log.err("fleetgate: plugin ", loaded.name, " failed to take its configs: ", failure)
  end
end

function Plugins.prepare(changes)
  if changes.vaults then
    return Plugins.prepare_all() -- Any config may refer to one.
  elseif not changes.plugins then
    return nothing
  end
  local live = runloop.get_plugins_iterator()
  local configs, changed = edited_configs(live.ws[kong.default_workspace].combos, changes.plugins)
  local types = in_use(live, configs)
  local globals = globals_of(live, types, configs)
  return function()
    live.ws[kong.default_workspace] = { plugins = types, combos = configs }
    live.globals, live.has_plugins = globals, types[0] > 0
    for _, loaded in ipairs(live.loaded) do
      if changed[loaded.name] and loaded.handler.configure then
        tell(loaded, configs[loaded.name])
      end
    end
  end
end

return Plugins
