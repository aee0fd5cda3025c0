-- Keeps one worker at the store's version, and acknowledges what it serves.
--
-- Events only make that quick. If one is lost, a timer finds the same work in the store.

local Acks = require("kong.plugins.fleetgate.acks")
local Caches = require("kong.plugins.fleetgate.caches")
local Plugins = require("kong.plugins.fleetgate.plugins")
local Routes = require("kong.plugins.fleetgate.routes")
local Store = require("kong.plugins.fleetgate.store")
local Upstreams = require("kong.plugins.fleetgate.upstreams")
local concurrency = require("kong.concurrency")
local hooks = require("kong.hooks")
local runloop = require("kong.runloop.handler")

local REBUILD_MUTEX = { name = "reconfigure", timeout = 60 } -- Kong holds it while it rebuilds for a whole load.
local CHECK_EVERY = 0.5
local EVEN_WORKERS_PAUSE, ODD_WORKERS_PAUSE = 0.001, 0.003
-- How long a worker that no journal can help waits for Kong to announce a load, before it rebuilds unasked.
local FIRST_PATIENCE, LONGEST_PATIENCE = 5, 300

local Worker = {}

local serving -- The version, if it is known.
local first_read -- The version when Kong began to build this worker.
local is_started = false
local loads_under_way, load_began = 0, nil
local lost_since, patience = nil, FIRST_PATIENCE

-- A plugin's init_worker runs only after the router is built, and the store may have changed since.
hooks.register_hook("dao:select_by:pre", function()
  if not first_read and ngx.get_phase() == "init_worker" then
    first_read = Store.version()
  end
  return true
end)

local function acknowledge()
  Acks.record(is_started and loads_under_way == 0 and serving or nil)
end

-- Whether a whole load has landed.
local function is_overtaken(journal)
  return Store.version() ~= journal.version or loads_under_way > 0
end

local function apply(journal)
  local changes = journal.changes
  -- Half of the workers go later, so that they do not take every core at once.
  -- What Kong reads from the store has changed already, and the rest must not lag behind that.
  if Caches.hold_none_of(changes) then
    ngx.sleep(ngx.worker.id() % 2 == 0 and EVEN_WORKERS_PAUSE or ODD_WORKERS_PAUSE)
    if is_overtaken(journal) then
      return false
    end
  end
  Caches.drop(changes)
  local gone_upstreams = Upstreams.update(changes)
  local swap_plugins = Plugins.prepare(changes)
  local swap_routes = Routes.prepare(changes)
  if is_overtaken(journal) then
    return false -- Some of that load may have been read.
  end
  -- No request runs between these two.
  swap_routes()
  swap_plugins()
  Upstreams.remove(gone_upstreams)
  return true
end

local function rebuild()
  kong.log.notice("fleetgate: this worker cannot follow by deltas, and rebuilds from the store")
  lost_since, patience = nil, math.min(patience * 2, LONGEST_PATIENCE)
  kong.worker_events.post_local("declarative", "reconfigure", { kong.default_workspace, is_rebuild = true })
end

local function follow_journal()
  local journal = Store.journal()
  if not journal or journal.base ~= serving then
    return true
  end
  local is_sound, result = xpcall(apply, debug.traceback, journal)
  serving = is_sound and result and journal.version or nil
  if not is_sound then
    kong.log.err("fleetgate: a delta could not be applied: ", result)
    rebuild()
  end
  return true
end

local function catch_up()
  if is_started and loads_under_way == 0 and serving ~= Store.version() then
    assert(concurrency.with_coroutine_mutex(REBUILD_MUTEX, follow_journal))
  end
  acknowledge()
end

local function check(is_premature)
  if is_premature then
    return
  end
  catch_up()
  if serving == Store.version() then
    lost_since, patience = nil, FIRST_PATIENCE
  elseif loads_under_way > 0 then
    lost_since = nil
  elseif not lost_since then
    lost_since = ngx.now()
  elseif ngx.now() - lost_since > patience then
    rebuild()
  end
end

-- Listeners to a whole source run before Kong's own, which listens to the event.
local function before_load(event)
  loads_under_way, lost_since = loads_under_way + 1, nil
  load_began = { version = Store.version(), plugins = runloop.get_plugins_iterator() }
  Routes.forget_answers()
  -- Fleetgate sends guards ahead of the routes that the store lacks. A worker that is behind lacks more.
  local replaced = Store.replaced()
  load_began.finish = (event.is_rebuild or replaced and replaced ~= serving) and Routes.load_aside()
  acknowledge()
  kong.worker_events.post_local("fleetgate", "loaded") -- It waits in line behind Kong's listener.
end

local function after_load()
  loads_under_way = loads_under_way - 1
  if loads_under_way == 0 then
    local has_succeeded = runloop.get_plugins_iterator() ~= load_began.plugins
    serving = has_succeeded and Store.version() == load_began.version and load_began.version or nil
    if load_began.finish then
      load_began.finish()
    end
    load_began = nil
    acknowledge()
  end
end

function Worker.start()
  Acks.claim() -- From here on no delta is accepted, until this worker acknowledges.
  serving = first_read
  while serving ~= Store.version() do
    serving = Store.version()
    Plugins.prepare_all()()
    assert(runloop.build_router())
  end
  if Store.journal() then
    Caches.purge() -- The worker before this one may have died before it dropped what a delta revoked.
  end
  kong.worker_events.register(before_load, "declarative")
  kong.worker_events.register(after_load, "fleetgate", "loaded")
  Acks.on_news(catch_up)
  assert(ngx.timer.every(CHECK_EVERY, check))
  assert(ngx.timer.at(0, function(is_premature)
    if not is_premature then
      Upstreams.await_start()
      is_started = true
      catch_up()
    end
  end))
end

return Worker
