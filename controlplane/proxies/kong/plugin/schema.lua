local typedefs = require("kong.db.schema.typedefs")

local function record(fields, required)
  return { type = "record", required = required or false, fields = fields }
end

local function list(elements, default)
  return { type = "array", elements = elements, default = default }
end

local function text()
  return { type = "string", required = true, len_min = 0 }
end

local function timeout()
  return typedefs.timeout({ default = 60000 })
end

-- A copy of Kong's service, so that a route's backends change all at once and cost no look-up.
local function service()
  return record({
    { id = typedefs.uuid({ required = true, auto = false }) },
    { name = text() },
    { host = text() },
    { port = typedefs.port({ default = 80 }) },
    { protocol = { type = "string", one_of = { "http", "https", "grpc", "grpcs" }, default = "http" } },
    { path = { type = "string" } },
    { connect_timeout = timeout() },
    { read_timeout = timeout() },
    { write_timeout = timeout() },
    { retries = { type = "integer", between = { 0, 32767 }, default = 5 } },
    { client_certificate = record({ { id = text() } }) },
    { tls_verify = { type = "boolean" } },
    { tls_verify_depth = { type = "integer", between = { 0, 64 } } },
    { ca_certificates = list({ type = "string" }) },
    { server_name = { type = "string" } },
    { names = list({ type = "string", match = "^%u+:." }) }, -- Such as DNS:a.example, or URI:spiffe://a/b.
    { trust = { type = "string", len_min = 0, default = "" } }, -- A digest of the six fields above.
  }, true)
end

local function header_changes()
  local function headers()
    return list(record({ { name = text() }, { value = text() } }), {})
  end
  return record({ { set = headers() }, { add = headers() }, { remove = list({ type = "string" }, {}) } })
end

-- The text takes the place of so many bytes of the path, or of all.
local function path_change()
  return record({ { text = text() }, { replaces = { type = "integer" } } })
end

local function mirrors()
  return list(record({ { service = service() }, { share = { type = "number", between = { 0, 1 }, default = 1 } } }))
end

local BACKEND = record({
  { service = service() },
  { weight = { type = "integer", gt = 0, default = 1 } },
  { request_headers = header_changes() },
  { response_headers = header_changes() },
  { host = { type = "string" } },
  { path = path_change() },
  { mirrors = mirrors() },
})

local RETRY = record({
  { attempts = { type = "integer", between = { 0, 32767 }, required = true } },
  { codes = list({ type = "integer" }, {}) },
  { backoff_ms = typedefs.timeout({ default = 0 }) },
})

local HOST = record({ { name = text() }, { one_label = { type = "boolean", default = false } } })

local REFUSE = record({
  { only_ports = list(typedefs.port) },
  { tls = { type = "boolean" } },
  { only_host = HOST },
  { places = list(record({
    { host = HOST },
    { path = record({ { type = text() }, { value = text() } }) }, -- Of the type exact, prefix or starts_with.
  }), {}) },
  { status = { type = "integer" } }, -- For every other request.
  { verified_ports = list(typedefs.port) },
})

local REDIRECT = record({
  { status = { type = "integer", between = { 300, 399 }, required = true } },
  { scheme = { type = "string" } },
  { host = { type = "string" } },
  { port = typedefs.port },
  { path = path_change() },
})

-- With a group, the text goes before its value, and `otherwise` stands for both if it has none.
local PATH_PART = record({
  { text = { type = "string", len_min = 0, default = "" } },
  { group = { type = "integer" } },
  { otherwise = { type = "string", len_min = 0, default = "" } },
  { even_empty = { type = "boolean" } },
})

local LISTENERS = record({
  { by_socket = { type = "boolean" } },
  { ports = list(record({
    { port = typedefs.port({ required = true }) },
    { hostnames = list({ type = "string" }) },
    { clients = record({ { authorities = text() }, { optional = { type = "boolean", default = false } } }) },
  }), {}) },
})

return {
  name = "fleetgate",
  fields = {
    { consumer = typedefs.no_consumer },
    { service = typedefs.no_service },
    { protocols = typedefs.protocols_http },
    { config = {
      type = "record",
      fields = {
        { beacon = { type = "boolean", default = false } },
        { listeners = LISTENERS }, -- For the global instance, which has nothing else.
        { refuse = REFUSE },
        { redirect = REDIRECT },
        { rewrite_path = list(PATH_PART) },
        { request_headers = header_changes() },
        { echo_method = { type = "boolean" } },
        { failing_share = { type = "number", between = { 0, 1 } } },
        { backends = { type = "array", elements = BACKEND, len_min = 1 } },
        { mirrors = mirrors() },
        { timeout_ms = { type = "integer", gt = 0 } },
        { retry = RETRY },
      },
    } },
  },
}
