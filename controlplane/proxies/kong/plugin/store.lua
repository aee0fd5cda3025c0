-- Kong's LMDB, which all workers of both subsystems share, and which outlives them.
--
-- A version names one write: the config's hash, and a serial that tells two writes of the same config apart.
-- The journal says which entities the last write changed. A whole load drops it, and a foreign one the serial too.

local concurrency = require("kong.concurrency")
local constants = require("kong.constants")
local declarative = require("kong.db.declarative")
local events = require("kong.runloop.events")
local lmdb = require("resty.lmdb")
local lmdb_prefix = require("resty.lmdb.prefix")
local marshaller = require("kong.db.declarative.marshaller")
local transaction = require("resty.lmdb.transaction")
local uuid = require("kong.tools.uuid").uuid

local SERIAL_KEY, JOURNAL_KEY = "fleetgate|serial", "fleetgate|journal"
local REPLACED_KEY = "fleetgate|replaced"
local WRITERS_LOCK = { name = "declarative:lock", timeout = 0, exptime = 60 } -- The one that POST /config takes.
local PAGE_SIZE = 100
-- What workers must know of an entity that is gone. Nothing secret outlives its entity.
local JOURNALLED = { "id", "name", "paths", "expression", "route", "service", "consumer", "upstream" }

local Store = {}

local function version_of(hash, serial)
  return (hash or "") .. "/" .. (serial or "")
end

local function get(key)
  local value, failure = lmdb.get(key)
  assert(not failure, failure)
  return value
end

-- Also returns the hash, unless Kong has no config.
function Store.version()
  local reading = transaction.begin(2)
  reading:get(constants.DECLARATIVE_HASH_KEY)
  reading:get(SERIAL_KEY)
  assert(reading:commit())
  local hash = reading[1].result
  return version_of(hash, reading[2].result), hash ~= constants.DECLARATIVE_EMPTY_CONFIG_HASH and hash or nil
end

-- { base, version, changes }, where changes[section][id] is what the entity was before, or false if it is new.
function Store.journal()
  return marshaller.unmarshall(get(JOURNAL_KEY))
end

-- The version that the last whole load took the place of, unless that load was foreign.
function Store.replaced()
  return get(REPLACED_KEY)
end

-- As stored: with nulls, and with references to vaults unresolved.
function Store.entity(section, id)
  return marshaller.unmarshall(get(declarative.item_key(section, kong.default_workspace, id)))
end

local function id_in(item_key)
  return item_key and item_key:match("[^|]+$")
end

function Store.id_by_unique(section, field, value)
  return id_in(get(declarative.unique_field_key(section, kong.default_workspace, field, value)))
end

-- The ids of the entities in `section` whose `field` refers to `id`.
function Store.referrers(section, field, id)
  local prefix = declarative.foreign_field_key_prefix(section, kong.default_workspace, field, id)
  local ids, start = {}, prefix
  repeat
    local page, has_more = assert(lmdb_prefix.page(start, prefix, nil, PAGE_SIZE))
    for _, row in ipairs(page) do
      ids[#ids + 1], start = id_in(row.value), row.key .. "\0"
    end
  until not has_more
  return ids
end

-- Runs `write` while no other delta or whole load is being stored. Returns nil and "timeout" if one is.
function Store.exclusively(write)
  return concurrency.with_worker_mutex(WRITERS_LOCK, write)
end

local function journalled(entity)
  local kept = {}
  for _, field in ipairs(JOURNALLED) do
    kept[field] = entity[field] ~= ngx.null and entity[field] or nil
  end
  return kept
end

-- entities[section][id] is the new entity, or false to delete it. Returns the new version.
function Store.write_delta(base, hash, entities)
  local writing, changes, serial = transaction.begin(64), {}, uuid()
  -- LMDB fails on a key that is not there, and a CA that Kong holds under two ids has one key for its digest.
  local deleting = {
    set = function(_, key)
      writing:set(key, "")
      writing:set(key, nil)
    end,
  }
  -- Every deletion comes first, since a unique value may pass from one entity to another.
  for section, by_id in pairs(entities) do
    changes[section] = {}
    for id in pairs(by_id) do
      local old = Store.entity(section, id)
      changes[section][id] = old and journalled(old) or false
      if old then
        assert(declarative.delete_entity_for_txn(deleting, section, old))
      end
    end
  end
  for section, by_id in pairs(entities) do
    for _, entity in pairs(by_id) do
      if entity then
        assert(declarative.insert_entity_for_txn(writing, section, entity))
      end
    end
  end
  local version = version_of(hash, serial)
  writing:set(constants.DECLARATIVE_HASH_KEY, hash)
  writing:set(SERIAL_KEY, serial)
  writing:set(JOURNAL_KEY, marshaller.marshall({ base = base, version = version, changes = changes }))
  local is_stored, failure = writing:commit()
  return is_stored and version, failure
end

-- As POST /config does, but the serial is in place before any worker hears of the load.
function Store.write_whole(hash, entities, meta)
  local replaced = Store.version()
  local is_stored, failure, workspace = declarative.load_into_cache(entities, meta, hash)
  if not is_stored then
    return nil, failure
  end
  local writing = transaction.begin(2)
  writing:set(SERIAL_KEY, uuid())
  writing:set(REPLACED_KEY, replaced)
  local has_serial, serial_failure = writing:commit()
  local is_announced, announcement_failure = events.declarative_reconfigure_notify({ workspace })
  return has_serial and is_announced, serial_failure or announcement_failure
end

return Store
