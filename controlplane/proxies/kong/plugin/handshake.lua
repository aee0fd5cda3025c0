-- TLS on a socket of the plugin's own, verified as a BackendTLSPolicy asks.

require("resty.openssl.include.ssl")

local Chain = require("resty.openssl.x509.chain")
local certificate = require("kong.runloop.certificate")
local ffi = require("ffi")
local kong_tls = require("resty.kong.tls")

local NGINX_DEPTH = 1 -- The default of proxy_ssl_verify_depth.

local Handshake = {}

-- A wildcard, on either side, stands for one label.
local function is_same_host(one, other)
  local one_label, one_rest = one:lower():match("^([^.]*)(.*)$")
  local other_label, other_rest = other:lower():match("^([^.]*)(.*)$")
  return one_rest == other_rest and (one_label == other_label or one_label == "*" or other_label == "*")
end

local function has_a_name(leaf, service)
  local wanted = service.names or { "DNS:" .. (service.server_name or service.host) }
  for kind, value in pairs(leaf:get_subject_alt_name() or {}) do
    for _, name in ipairs(wanted) do
      local wanted_kind, wanted_value = name:match("^(%u+):(.*)$")
      if kind == wanted_kind and (value == wanted_value or kind == "DNS" and is_same_host(value, wanted_value)) then
        return true
      end
    end
  end
  return false
end

local function fault_of(chain, service)
  if service.ca_certificates then
    local store, failure = certificate.get_ca_certificate_store(service.ca_certificates)
    if not store then
      return failure
    end
    local path, cause = store:verify(chain[1], chain, true, nil, "ssl_server")
    if not path then
      return cause
    elseif #path - 2 > (service.tls_verify_depth or NGINX_DEPTH) then
      return "the certificate chain is too long"
    end
  end
  return not has_a_name(chain[1], service) and "the certificate has none of the expected names" or nil
end

-- Returns the peer's chain, leaf first, or nil and the cause. Nothing may be sent on the socket after nil.
function Handshake.verified(socket, service)
  local client = service.client_certificate and certificate.get_certificate(service.client_certificate)
  if client then
    socket:setclientcert(client.cert, client.key)
  end
  local by_system_roots = service.tls_verify == true and not service.ca_certificates
  local is_done, failure = socket:sslhandshake(false, service.server_name, by_system_roots)
  if not is_done then
    return nil, failure
  end
  local presented = ffi.C.SSL_get_peer_cert_chain(assert(kong_tls.get_ssl_pointer(socket)))
  local chain = presented ~= nil and Chain.dup(presented)
  local fault = not (chain and chain[1]) and "it has no certificate" or service.tls_verify and fault_of(chain, service)
  if fault then
    return nil, fault
  end
  return chain
end

return Handshake
