-- Host names, as the router reads them from a request.

local var = ngx.var

local Hosts = {}

-- Returns the name, and the port if it is plain digits. The router ends the name before `:8e3` or `:+80` too.
function Hosts.split(authority)
  local name = authority:match("^%[.-%]") or authority:match("^[^:]*")
  return name, authority:match("^:(%d+)$", #name + 1)
end

function Hosts.normal(name)
  return (name:lower():gsub("%.$", ""))
end

-- From the Host header. nginx's own $host prefers a host in the request line, which the router ignores.
function Hosts.of_request()
  return Hosts.normal(Hosts.split(var.http_host or ""))
end

-- A wildcard stands for any number of labels, unless it is for `one_label`.
function Hosts.covers(host, name)
  if host.name:byte() ~= ("*"):byte() then
    return name == host.name
  end
  local suffix = host.name:sub(2)
  return (host.one_label and name:match("%..*") or name:sub(-#suffix)) == suffix
end

return Hosts
