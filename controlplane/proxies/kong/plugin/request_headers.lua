-- Changes request headers, where request-transformer would take a value for a template.

local RequestHeaders = {}

-- `pdk` is that of the request or of the response.
function RequestHeaders.change(changes, pdk)
  for _, name in ipairs(changes.remove) do
    pdk.clear_header(name)
  end
  for _, header in ipairs(changes.set) do
    pdk.set_header(header.name, header.value)
  end
  for _, header in ipairs(changes.add) do
    pdk.add_header(header.name, header.value)
  end
end

function RequestHeaders.last(changes)
  RequestHeaders.change(changes, kong.service.request)
end

return RequestHeaders
