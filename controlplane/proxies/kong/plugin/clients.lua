-- Validates clients' certificates for one port.
--
-- The handshake fails for a stranger. That is not enough: OpenSSL skips it for a resumed session, and a
-- connection outlives a change of CAs. So each request's connection is checked against the present ones too.

require("resty.openssl.include.ssl")

local Chain = require("resty.openssl.x509.chain")
local Store = require("resty.openssl.x509.store")
local X509 = require("resty.openssl.x509")
local ffi = require("ffi")
local kong_tls = require("resty.kong.tls")
local lrucache = require("resty.lrucache")
local random_bytes = require("resty.openssl.rand").bytes
local ssl = require("ngx.ssl")

ffi.cdef([[
  void *SSL_get0_param(SSL *ssl);
  int X509_VERIFY_PARAM_set_flags(void *param, unsigned long flags);
  verify_callback X509_STORE_CTX_get_verify_cb(const X509_STORE_CTX *ctx);
  SSL_CTX *SSL_get_SSL_CTX(const SSL *ssl);
  int SSL_CTX_set_session_id_context(SSL_CTX *ctx, const char *id, unsigned int length);
]])

local C, var = ffi.C, ngx.var

local PEER_REQUIRED = 0x03 -- SSL_VERIFY_PEER and SSL_VERIFY_FAIL_IF_NO_PEER_CERT.
local PARTIAL_CHAIN = 0x80000 -- A CA is trusted because it is named, whether or not it is a root.
local DEPTH = 100 -- OpenSSL's default.
local VERDICT_SECONDS, MOST_VERDICTS = 60, 4096
local PEM = "%-+BEGIN CERTIFICATE%-+[^-]+%-+END CERTIFICATE%-+"

-- nginx's callback lets every certificate pass. OpenSSL's own, which a fresh context has, does not.
local STRICT
do
  local context = ffi.gc(C.X509_STORE_CTX_new(), C.X509_STORE_CTX_free)
  assert(C.X509_STORE_CTX_init(context, nil, nil, nil) == 1)
  STRICT = C.X509_STORE_CTX_get_verify_cb(context)
end

local Clients = {}
Clients.__index = Clients

local function each_into(holder, pems)
  for pem in pems:gmatch(PEM) do
    assert(holder:add(assert(X509.new(pem, "PEM"))))
  end
  return holder
end

function Clients.new(config)
  return setmetatable({
    is_optional = config.optional,
    authorities = assert(ssl.parse_pem_cert(config.authorities)),
    store = each_into(assert(Store.new()), config.authorities),
    verdicts = assert(lrucache.new(MOST_VERDICTS)),
  }, Clients)
end

-- In the handshake.
function Clients:ask()
  assert(ssl.verify_client(self.authorities, DEPTH))
  if not self.is_optional then
    local connection = assert(kong_tls.get_request_ssl_pointer())
    C.X509_VERIFY_PARAM_set_flags(C.SSL_get0_param(connection), PARTIAL_CHAIN)
    C.SSL_set_verify(connection, PEER_REQUIRED, STRICT)
  end
end

local function is_trusted(store)
  local chain = each_into(assert(Chain.new()), kong_tls.get_full_client_certificate_chain() or "")
  return #chain > 0 and store:verify(chain[1], chain, false, nil, "ssl_client", PARTIAL_CHAIN)
end

-- A client with a session from before the port validated would resume it for ever, and never be asked.
local function forget_sessions()
  local id = assert(random_bytes(16))
  C.SSL_CTX_set_session_id_context(C.SSL_get_SSL_CTX(assert(kong_tls.get_request_ssl_pointer())), id, #id)
end

-- Whether the request's connection has a certificate of the present CAs.
function Clients:is_verified()
  local connection = var.connection
  if self.verdicts:get(connection) then
    return true
  elseif is_trusted(self.store) then
    self.verdicts:set(connection, true, VERDICT_SECONDS)
    return true
  elseif var.ssl_session_reused == "r" then
    forget_sessions()
  end
  return false
end

return Clients
