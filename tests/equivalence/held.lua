-- Tells a test what Kong holds: the store with its indexes, or the balancers of the worker that is asked.

local balancers = require("kong.runloop.balancer.balancers")
local cjson = require("cjson")
local lmdb_prefix = require("resty.lmdb.prefix")
local marshaller = require("kong.db.declarative.marshaller")

local function store()
  local rows = {}
  for section in pairs(kong.db.daos) do
    local page, has_more = assert(lmdb_prefix.page(section .. "|", section .. "|", nil, 1000))
    assert(not has_more)
    for _, row in ipairs(page) do
      local is_index = row.value:sub(1, #section + 1) == section .. "|"
      rows[row.key] = is_index and row.value or marshaller.unmarshall(row.value)
    end
  end
  return rows
end

local function worker()
  local upstreams = {}
  ngx.ctx.workspace = kong.default_workspace
  for stored in kong.db.upstreams:each() do
    local balancer, upstream = balancers.get_balancer({ host = stored.name })
    local weights = {}
    balancer:eachAddress(function(address)
      weights[address.ip .. ":" .. address.port] = address.weight
    end)
    upstreams[stored.name] = {
      algorithm = upstream.algorithm,
      is_checked = balancer.healthchecker ~= nil,
      weights = weights,
    }
  end
  return { pid = ngx.worker.pid(), upstreams = upstreams }
end

local body = cjson.encode(ngx.var.args == "store" and store() or worker())
ngx.header["Content-Length"] = #body
ngx.print(body)
