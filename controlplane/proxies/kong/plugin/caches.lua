-- Drops what Kong has cached of changed entities. DB-less Kong does that only on a whole load.
--
-- Each worker drops the shared level again and tells the others, since a slower worker may have just refilled it.

local nkeys = require("table.nkeys")

-- Workers hold these themselves, or cache them one by one.
local NOT_IN_SHARED_CACHES = { routes = true, services = true, plugins = true, targets = true, upstreams = true }
local IN_CORE_CACHE = {
  ca_certificates = true, certificates = true, key_sets = true, keys = true, snis = true, vaults = true,
}
-- Each key costs an event, and Kong slows a worker that sends a hundred.
local MOST_KEYS = 20

local Caches = {}

function Caches.purge()
  kong.core_cache:purge()
  kong.cache:purge()
end

function Caches.hold_none_of(changes)
  for section in pairs(changes) do
    if not NOT_IN_SHARED_CACHES[section] then
      return false
    end
  end
  return true
end

-- Plugins choose their own keys for credentials, groups and misses, so a whole cache goes. It refills from LMDB.
function Caches.drop(changes)
  local upstreams = changes.upstreams or {}
  local purges_core = nkeys(upstreams) > MOST_KEYS
  for section in pairs(changes) do
    purges_core = purges_core or IN_CORE_CACHE[section]
  end
  if not Caches.hold_none_of(changes) then
    kong.cache:purge()
  end
  if purges_core then
    kong.core_cache:purge()
  elseif next(upstreams) then
    kong.core_cache:invalidate_local("balancer:upstreams")
    for id in pairs(upstreams) do
      kong.core_cache:invalidate_local("balancer:upstreams:" .. id)
    end
  end
  if changes.vaults then
    kong.vault.flush()
  end
end

return Caches
