-- Keeps the router's cached matches and misses across deltas. Without one, a request is tried on every route in turn.
--
-- A match still holds if its route is unchanged and none of the matchers added since takes the request.
-- A request that missed can be taken only by a matcher added since.
-- So the latest matchers are kept apart, and an answer that predates some of them is tried on those alone.

local Recent = require("kong.plugins.fleetgate.recent")

local Matches = {}
Matches.__index = Matches

-- Stands in for Kong's cache of misses. It holds the number of the last matcher that a request was tried on.
local Misses = {}
Misses.__index = Misses

function Misses:get(key)
  local matches = self.matches
  if matches.doubted then
    return false -- Kong keeps a request's old miss beside its match.
  end
  local tried = self.cache:get(key)
  tried = tried == true and 0 or tried -- Kong stored it, before any delta.
  matches.has_missed = tried and matches.recent:narrow_to_after(tried)
  return tried == matches.recent.added
end

function Misses:set(key)
  self.cache:set(key, self.matches.recent.added)
end

function Misses:flush_all()
  self.cache:flush_all()
end

-- Stands in for Kong's caches. A whole load puts those back, and empties them.
local function installed_in(live)
  if live.cache.owner == live then
    return live.cache
  end
  local match_anew = getmetatable(live).__index.matching
  local self = setmetatable({
    owner = live,
    cache = live.cache,
    recent = Recent.new(live.router),
    checked_up_to = setmetatable({}, { __mode = "k" }), -- By match.
    retired = setmetatable({}, { __mode = "k" }), -- Routes as they were.
  }, Matches)
  local narrowed = { router = self.recent, context = live.context }
  -- Kong calls this straight after a miss, with no yield between.
  function live.matching(_, request)
    local doubted, has_missed, host = self.doubted, self.has_missed, request.host
    self.doubted, self.has_missed = nil, nil
    -- A whole load edits the routes in place, which leaves `recent` behind.
    if (doubted or has_missed) and live.cache == self and not live.rebuilding then
      narrowed.fields, narrowed.routes, narrowed.services = live.fields, live.routes, live.services
      local rival, failure = match_anew(narrowed, request)
      request.host = host -- Matching cuts its port off.
      if has_missed then
        return rival, failure
      elseif not (rival or failure) then
        doubted.upstream_host = doubted.route.preserve_host and (host or request.sni) or nil
        return doubted
      end
    end
    return match_anew(live, request)
  end
  live.cache, live.cache_neg = self, setmetatable({ matches = self, cache = live.cache_neg }, Misses)
  return self
end

function Matches:get(key)
  local match = self.cache:get(key)
  self.doubted, self.has_missed = nil, nil
  if not match or self.retired[match.route] then
    return nil
  end
  local checked = self.checked_up_to[match] or 0
  if checked == self.recent.added then
    return match
  end
  self.doubted = self.recent:narrow_to_after(checked) and match or nil
end

function Matches:set(key, match)
  self.checked_up_to[match] = self.recent.added
  self.cache:set(key, match)
end

function Matches:flush_all()
  self.cache:flush_all()
end

-- Call it before the router loses the matcher.
function Matches.removing(live, id)
  local self, route = installed_in(live), live.routes[id]
  if route then
    self.retired[route.original_route or route] = true
    self.recent:remove(id)
  end
end

-- `total` is how many matchers the delta has.
function Matches.adding(live, id, matcher, total)
  installed_in(live).recent:add(id, matcher, total)
end

return Matches
