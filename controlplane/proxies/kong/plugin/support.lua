-- Whether this Kong is one that the plugin can change live.
-- Nothing else of Kong's internals is loaded before this says so, so any Kong can start with the plugin.

local Support = { PROTOCOL = 1 }

-- Functions, by module.
local EXPORTED = {
  ["kong.concurrency"] = { "with_worker_mutex", "with_coroutine_mutex" },
  ["kong.db.declarative"] = {
    "delete_entity_for_txn", "foreign_field_key_prefix", "insert_entity_for_txn", "item_key",
    "load_into_cache", "unique_field_key",
  },
  ["kong.db.declarative.marshaller"] = { "marshall", "unmarshall" },
  ["kong.dynamic_hook"] = { "disable_by_default" },
  ["kong.hooks"] = { "register_hook" },
  ["kong.router.fields"] = { "new" },
  ["kong.router.transform"] = { "split_routes_and_services_by_path" },
  ["kong.runloop.balancer"] = { "execute", "set_host_header" },
  ["kong.runloop.balancer.balancers"] = {
    "create_balancer", "create_balancers", "get_balancer", "get_balancer_by_id", "set_balancer",
  },
  ["kong.runloop.balancer.healthcheckers"] = { "stop_healthchecker" },
  ["kong.runloop.balancer.targets"] = { "clean_targets_cache" },
  ["kong.runloop.certificate"] = { "get_ca_certificate_store", "get_certificate" },
  ["kong.runloop.events"] = { "declarative_reconfigure_notify" },
  ["kong.runloop.handler"] = { "_get_updated_router", "_set_router", "build_router", "get_plugins_iterator" },
  ["kong.runloop.plugins_iterator"] = { "build_compound_key", "new" },
  ["kong.runloop.upstream_ssl"] = { "set_service_ssl" },
  ["kong.tools.stream_api"] = { "request" },
  ["kong.tools.table"] = { "table_contains" },
  ["kong.tools.yield"] = { "yield" },
  ["ngx.ssl"] = { "parse_pem_cert", "server_port", "verify_client" },
  ["resty.kong.tls"] = {
    "disable_session_reuse", "get_full_client_certificate_chain", "get_request_ssl_pointer", "get_ssl_pointer",
    "set_upstream_ssl_trusted_store",
  },
  ["resty.lmdb.prefix"] = { "page" },
  ["resty.lmdb.transaction"] = { "begin" },
  ["resty.router.router"] = { "new" },
}

-- Tables that Kong's balancer keeps to itself, each with a function that refers to it.
local PRIVATE = {
  creating = { "kong.runloop.balancer.balancers", "create_balancer" },
  renewal_heap = { "kong.runloop.balancer.targets", "on_target_event" },
  renewal_weak_cache = { "kong.runloop.balancer.targets", "on_target_event" },
  upstream_by_name = { "kong.runloop.balancer.upstreams", "setUpstream_by_name" },
}

local function upvalue(holder, name)
  for index = 1, debug.getinfo(holder, "u").nups do
    local found, value = debug.getupvalue(holder, index)
    if found == name then
      return value
    end
  end
end

-- Kong replaces some of them at each whole load, so the result must not be kept.
function Support.private(name)
  return upvalue(require(PRIVATE[name][1])[PRIVATE[name][2]], name)
end

-- Whether Kong takes each next plugin from the request's context, on which last.lua rests.
local function reads_plugins_from_context()
  local collect = upvalue(require("kong.runloop.plugins_iterator").new, "get_collecting_iterator")
  local place = { name = "probe", handler = { access = true, preread = true } }
  local workspace = { plugins = { [0] = 1, place }, combos = { probe = { ["::"] = {} } } }
  local _, found = upvalue(collect, "get_next_and_collect")({ plugins = { ws = workspace } }, 0)
  return found == place
end

-- Whether the routers read headers from a copy in the request's context, on which listeners.lua rests.
local function reads_host_from_context()
  return require("kong.tools.http").get_header("host", { cached_request_headers = { host = "probe" } }) == "probe"
end

local function missing_internal()
  for name, functions in pairs(EXPORTED) do
    local is_loaded, module = pcall(require, name)
    for _, function_name in ipairs(functions) do
      if not is_loaded or type(module[function_name]) ~= "function" then
        return name .. "." .. function_name
      end
    end
  end
  for name, place in pairs(PRIVATE) do
    local is_found, value = pcall(Support.private, name)
    if not is_found or type(value) ~= "table" then
      return name .. " in " .. place[1]
    end
  end
  local runloop = require("kong.runloop.handler")
  for _, phase in ipairs({ "rewrite", "access", "preread" }) do
    if not (runloop[phase] or {}).before then
      return "the steps before a request's plugins"
    end
  end
  local is_probed, reads = pcall(reads_plugins_from_context)
  if not (is_probed and reads) then
    return "a list of plugins for each request"
  end
  is_probed, reads = pcall(reads_host_from_context)
  if not (is_probed and reads) then
    return "a copy of each request's headers"
  end
end

local function obstacle()
  local settings = kong.configuration
  if not kong.version:match("^3%.9%.%d+$") then
    return "it is made for open-source Kong 3.9, and this is " .. kong.version
  elseif settings.database ~= "off" or settings.role ~= "traditional" then
    return "this Kong has a database, or is in hybrid mode"
  elseif settings.wasm then
    return "it cannot change WebAssembly filters, and wasm is on"
  end
  local missing = missing_internal()
  return missing and "this Kong lacks " .. missing
end

-- Why the plugin stands aside, or nil.
Support.cause = obstacle()

return Support
