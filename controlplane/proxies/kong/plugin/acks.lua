-- Which version each worker serves. HTTP and streams are separate Lua VMs, and each has its own shared memory.

local cjson = require("cjson.safe")
local stream_api = require("kong.tools.stream_api")

local NAME = "fleetgate"
local KEY = "fleetgate:worker:"
local FIRST_PAUSE, LONGEST_PAUSE = 0.001, 0.01
local STREAMS_PATIENCE = 1
-- A restarted container has the same process ids as before. This is read once, in the master process.
local STARTED_AT = ngx.now()

local shared = ngx.shared.kong

local Acks = {}

local function slot(worker_id)
  local pid, version = (shared:get(KEY .. worker_id) or ""):match("^(%d+) (.*)$")
  return { pid = tonumber(pid), version = version }
end

-- A new worker takes the place of one that died or is being reloaded.
function Acks.claim()
  assert(shared:set(KEY .. ngx.worker.id(), ngx.worker.pid() .. " "))
end

-- Nil for a worker that serves no known version. A reload clears the slots, even if it then fails.
function Acks.record(version)
  local owner = slot(ngx.worker.id()).pid
  if owner == ngx.worker.pid() or not (owner or ngx.worker.exiting()) then
    assert(shared:set(KEY .. ngx.worker.id(), ngx.worker.pid() .. " " .. (version or "")))
  end
end

function Acks.on_news(callback)
  kong.worker_events.register(callback, NAME, "stored")
end

local function slots_here(should_wake)
  if should_wake then
    kong.worker_events.post(NAME, "stored")
  end
  local slots = {}
  for worker_id = 0, ngx.worker.count() - 1 do
    slots[worker_id + 1] = slot(worker_id)
  end
  return slots
end

-- Runs in the stream subsystem.
function Acks.answer_http(request)
  return cjson.encode(slots_here(request == "wake"))
end

local function stream_slots(should_wake)
  if #kong.configuration.stream_listeners == 0 then
    return {}
  end
  -- Kong would wait ten seconds for a worker that hangs.
  local asking = ngx.thread.spawn(stream_api.request, NAME, should_wake and "wake" or "look")
  local limit = ngx.thread.spawn(ngx.sleep, STREAMS_PATIENCE)
  local has_ended, reply = ngx.thread.wait(asking, limit)
  ngx.thread.kill(asking)
  ngx.thread.kill(limit)
  return has_ended and reply and cjson.decode(reply)
end

-- The workers that do not serve `version`, by name, and a text that changes when any worker is replaced.
function Acks.lagging(version, should_wake)
  local lagging, identity = {}, { STARTED_AT }
  local function look(subsystem, slots)
    for index, each in ipairs(slots) do
      identity[#identity + 1] = each.pid or 0
      if each.version ~= version then
        lagging[#lagging + 1] = subsystem .. " worker " .. (index - 1)
      end
    end
  end
  look("http", slots_here(should_wake))
  local streams = stream_slots(should_wake)
  if streams then
    look("stream", streams)
  else
    lagging[#lagging + 1] = "the stream subsystem"
  end
  return lagging, table.concat(identity, " ")
end

-- Wakes the workers that lag. Returns whether all serve `version` within `seconds`.
function Acks.wait_for(version, seconds)
  if #Acks.lagging(version) == 0 then
    return true
  end
  ngx.update_time()
  local started = ngx.now()
  local lagging = Acks.lagging(version, true)
  while #lagging > 0 and ngx.now() < started + seconds do
    ngx.sleep(math.min(FIRST_PAUSE + (ngx.now() - started) / 20, LONGEST_PAUSE))
    lagging = Acks.lagging(version)
  end
  return #lagging == 0
end

return Acks
