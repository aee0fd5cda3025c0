-- What the plugin's part of the Admin API does. Each function returns a status and a body.

local Acks = require("kong.plugins.fleetgate.acks")
local Delta = require("kong.plugins.fleetgate.delta")
local Store = require("kong.plugins.fleetgate.store")
local Support = require("kong.plugins.fleetgate.support")
local cjson = require("cjson.safe")
local errors = require("kong.db.errors")

local WORKERS_PATIENCE = 1
local LONGEST_WAIT = 60
local PAUSE_AT_REST, PAUSE_WHILE_LAGGING = 0.1, 0.005
-- Requests need not wait for a whole delta. A bare yield would not free the core for another worker.
local PAUSE_BETWEEN_STEPS = 0.001
local STATUSES = { invalid = 400, protocol = 400, base = 409, size = 413, busy = 503 }

local Endpoints = {}

local function state()
  local version, hash = Store.version()
  local lagging, workers = Acks.lagging(version)
  return {
    protocol = Support.PROTOCOL,
    live = true,
    hash = hash or ngx.null,
    served = #lagging == 0,
    lagging = setmetatable(lagging, cjson.array_mt),
    revision = ngx.md5(version .. (#lagging == 0 and " served by " or " awaits ") .. workers),
  }
end

function Endpoints.state()
  local after = kong.request.get_query_arg("after")
  local wait = tonumber(kong.request.get_query_arg("wait")) or 0
  local deadline = ngx.now() + math.min(wait, LONGEST_WAIT)
  local present = state()
  while present.revision == after and ngx.now() < deadline and not ngx.worker.exiting() do
    ngx.sleep(math.min(present.served and PAUSE_AT_REST or PAUSE_WHILE_LAGGING, deadline - ngx.now() + 0.001))
    present = state()
  end
  return 200, present
end

local function is_hash(text)
  return type(text) == "string" and #text == 32 and text:find("^%x+$") and text:find("[^0]")
end

local function refuse(reason, message)
  error({ reason = reason, message = message })
end

local function is_full(failure)
  return tostring(failure):find("MDB_MAP_FULL", 1, true)
end

-- Every worker must serve the base. So none is rebuilding, and none needs more than the last journal.
local function store_delta(body)
  if type(body) ~= "table" or body.protocol ~= Support.PROTOCOL then
    refuse("protocol", "this plugin speaks protocol " .. Support.PROTOCOL)
  elseif not is_hash(body.base) or not is_hash(body.hash) then
    refuse("invalid", "base and hash must each be 32 hex digits")
  end
  local base, stored_hash = Store.version()
  if stored_hash == body.hash then
    return base
  elseif stored_hash ~= body.base then
    refuse("base", "Kong holds another config")
  end
  ngx.sleep(PAUSE_BETWEEN_STEPS)
  local entities = Delta.parse(body)
  ngx.sleep(PAUSE_BETWEEN_STEPS)
  if not Acks.wait_for(base, WORKERS_PATIENCE) then
    refuse("busy", "a worker does not serve the base yet")
  end
  local version, failure = Store.exclusively(function()
    if Store.version() ~= base then
      refuse("base", "Kong's config changed meanwhile")
    end
    Delta.fit(entities)
    return Store.write_delta(base, body.hash, entities)
  end)
  if failure == "timeout" then
    refuse("busy", "another config is being stored")
  elseif is_full(failure) then
    refuse("size", "Kong's store is full")
  end
  return version or error(failure, 0)
end

function Endpoints.delta(body)
  local is_stored, result = pcall(store_delta, body)
  if is_stored then
    Acks.wait_for(result, WORKERS_PATIENCE)
    return 200, state()
  elseif type(result) ~= "table" then
    error(result, 0)
  end
  return STATUSES[result.reason], result, { ["Retry-After"] = result.reason == "busy" and 1 or nil }
end

-- The answers are those of POST /config, less the copy of the config.
function Endpoints.config(body)
  local hash = kong.request.get_query_arg("hash")
  if not is_hash(hash) or type(body) ~= "table" then
    return 400, { message = "a config and a hash of 32 hex digits are needed" }
  elseif hash == select(2, Store.version()) and kong.request.get_query_arg("force") ~= "1" then
    return 304
  end
  local entities, _, violations, meta = kong.db.declarative_config:parse_table(body, hash)
  if not entities then
    return 400, errors:declarative_config_flattened(violations, body)
  elseif ngx.worker.exiting() then
    return 503, { message = "this worker is exiting" }
  end
  local is_stored, failure = Store.exclusively(function()
    return Store.write_whole(hash, entities, meta)
  end)
  if is_stored then
    return 201, { hash = hash }
  elseif failure == "timeout" then
    return 429, { message = "another config is being stored" }, { ["Retry-After"] = 1 }
  elseif is_full(failure) then
    return 413, { message = "Kong's store is full" }
  end
  error(failure, 0)
end

return Endpoints
