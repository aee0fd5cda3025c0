-- The matchers that deltas added last, numbered in order. It stands in for the router, and tries only the latest.

local atc_router = require("resty.router.router")

local MOST_KEPT = 200

local Recent = {}
Recent.__index = Recent

function Recent.new(whole_router)
  return setmetatable({
    whole_router = whole_router,
    added = 0,
    forgotten = 0, -- No matcher up to this number is kept.
    kept = {}, -- By number, each in a router of its own.
    numbers = {}, -- By id.
  }, Recent)
end

function Recent:remove(id)
  local number = self.numbers[id]
  if number then
    self.kept[number].router:remove_matcher(id) -- Its memory is not Lua's, so the collector would be slow to free it.
    self.kept[number], self.numbers[id] = nil, nil
  end
end

function Recent:forget_up_to(last)
  for number = self.forgotten + 1, last do
    if self.kept[number] then
      self:remove(self.kept[number].id)
    end
    self.forgotten = number
  end
end

-- `total` is how many matchers the delta has.
function Recent:add(id, matcher, total)
  self.added = self.added + 1
  -- A counted repetition can make a regex too costly to compile twice.
  if total > MOST_KEPT or matcher.expression:find("{", 1, true) then
    return self:forget_up_to(self.added)
  end
  self:forget_up_to(self.added - MOST_KEPT)
  local router = atc_router.new(self.whole_router.schema, 1)
  assert(router:add_matcher(matcher.priority, id, matcher.expression))
  self.kept[self.added], self.numbers[id] = { id = id, router = router }, self.added
end

-- Says which matchers `execute` is to try. Returns false if some of them are forgotten.
function Recent:narrow_to_after(number)
  self.first = number + 1
  return number >= self.forgotten
end

-- A matcher that takes the request leaves its result in the context, and one that does not leaves that alone.
function Recent:execute(context)
  local is_taken = false
  for number = self.first, self.added do
    local kept = self.kept[number]
    if kept and kept.router:execute(context) then
      if is_taken then
        return self.whole_router:execute(context) -- Kong decides between rivals.
      end
      is_taken = true
    end
  end
  return is_taken
end

return Recent
