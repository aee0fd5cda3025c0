-- Builds the backend's path from text and the groups of the route's regex.

local NO_GROUPS = {}

local RewritePath = {}

local function text_of(part, groups)
  if not part.group then
    return part.text
  end
  local value = groups[part.group]
  return value and (value ~= "" or part.even_empty) and part.text .. value or part.otherwise
end

function RewritePath.last(parts, ctx)
  local groups, path = ctx.router_matches and ctx.router_matches.uri_captures or NO_GROUPS, ""
  for _, part in ipairs(parts) do
    path = path .. text_of(part, groups)
  end
  kong.service.request.set_path(path)
end

return RewritePath
