-- Allows whichever method a CORS preflight asks for. With credentials, browsers take `*` for a method's name.

local EchoMethod = {}

function EchoMethod.header_filter()
  local asked = kong.request.get_header("Access-Control-Request-Method")
  if asked and kong.response.get_header("Access-Control-Allow-Methods") then
    kong.response.set_header("Access-Control-Allow-Methods", asked)
  end
end

return EchoMethod
