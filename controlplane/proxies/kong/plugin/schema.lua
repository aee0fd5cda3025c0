local typedefs = require("kong.db.schema.typedefs")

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
        { failing_share = { type = "number", between = { 0, 1 } } },
      },
    } },
  },
}
