local typedefs = require("kong.db.schema.typedefs")

return {
  name = "fleetgate",
  fields = {
    { consumer = typedefs.no_consumer },
    { protocols = typedefs.protocols_http },
    { config = {
      type = "record",
      fields = {
        { beacon = { type = "boolean", default = false } },
      },
    } },
  },
}
