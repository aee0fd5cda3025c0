-- Turns a delta into entities to store, accepting only what a whole load of the result would accept.
-- A refusal names sections, ids and fields. It never quotes a value, which may be secret.

local Store = require("kong.plugins.fleetgate.store")
local deep_copy = require("kong.tools.table").cycle_aware_deep_copy
local is_uuid = require("kong.tools.uuid").is_valid_uuid

local MOST_ENTITIES = 5000

local null = ngx.null

local Delta = {}

local function refuse(message, ...)
  error({ reason = "invalid", message = message:format(...) })
end

local function sections_of(lists)
  if lists ~= nil and type(lists) ~= "table" then
    refuse("upserts and deletes must be objects")
  end
  for section, list in pairs(lists or {}) do
    local dao = kong.db.daos[section]
    if not dao or section == "workspaces" or dao.schema.primary_key[1] ~= "id" then
      refuse("a section is of no kind that a delta can change")
    elseif type(list) ~= "table" or (next(list) and #list == 0) then
      refuse("%s must be a list", section)
    end
  end
  return lists or {}
end

-- entities[section][id] is false for each entity that the delta names, for now.
local function named_in(upserts, deletes)
  local entities, count = {}, 0
  local function add(section, id)
    entities[section], count = entities[section] or {}, count + 1
    if count > MOST_ENTITIES then
      error({ reason = "size", message = ("a delta may change %d entities"):format(MOST_ENTITIES) })
    elseif type(id) ~= "string" or not is_uuid(id) then
      refuse("one of the %s has no valid id", section)
    elseif entities[section][id] ~= nil then
      refuse("%s %s is named twice", section, id)
    end
    entities[section][id] = false
  end
  for section, list in pairs(upserts) do
    for _, entity in ipairs(list) do
      add(section, type(entity) == "table" and entity.id)
      for field in pairs(entity) do
        local declared = kong.db[section].schema.fields[field]
        if kong.db.daos[field] and (not declared or declared.transient) then
          refuse("%s %s has nested %s", section, entity.id, field)
        end
      end
    end
  end
  for section, ids in pairs(deletes) do
    for _, id in ipairs(ids) do
      add(section, id)
    end
  end
  return entities
end

-- Some checks read a reference's id, which a config gives as a name. Kong's whole load tries those again too.
local function passes_with_references(section, given)
  local schema, entity = kong.db[section].schema, deep_copy(given)
  for field, declared in schema:each_field() do
    if declared.type == "foreign" and type(entity[field]) == "string" then
      entity[field] = { id = given.id }
    end
  end
  return schema:validate(schema:process_auto_fields(entity, "insert"))
end

local function check_violations(violations, upserts)
  for section, by_index in pairs(violations) do
    if not upserts[section] or type(by_index) ~= "table" then
      refuse("Kong's schemas refuse the delta")
    end
    for index, by_field in pairs(by_index) do
      local entity = upserts[section][index]
      if not passes_with_references(section, entity) then
        local field = type(by_field) == "table" and next(by_field)
        local where = kong.db[section].schema.fields[field] and " in " .. field or ""
        refuse("%s %s breaks Kong's schema%s", section, entity.id, where)
      end
    end
  end
end

-- Checks each entity on its own, and fills in its defaults. entities[section][id] is false for a deletion.
function Delta.parse(body)
  local upserts = sections_of(body.upserts)
  local entities = named_in(upserts, sections_of(body.deletes))
  local document = { _format_version = "3.0", _transform = true }
  for section, list in pairs(upserts) do
    document[section] = list
  end
  local whole_schema = kong.db.declarative_config.schema
  check_violations(select(2, whole_schema:validate(document)) or {}, upserts)
  document = whole_schema:process_auto_fields(document, "insert")
  for section in pairs(upserts) do
    local schema = kong.db[section].schema
    for _, given in ipairs(document[section]) do
      local entity = { ttl = schema.ttl and given.ttl ~= null and given.ttl or nil }
      for field in schema:each_field() do
        entity[field] = given[field]
      end
      entity.ws_id = kong.default_workspace
      entities[section][entity.id] = entity
    end
  end
  return entities
end

-- By section, the fields that refer to it. Kong has hundreds of fields, and they never change.
local REFERRING = setmetatable({}, {
  __index = function(known, section)
    known[section] = {}
    for referring, dao in pairs(kong.db.daos) do
      for field, declared in dao.schema:each_field() do
        if declared.reference == section then
          table.insert(known[section], { section = referring, field = field })
        end
      end
    end
    return known[section]
  end,
})

-- The store as it will be once the delta is in it.
local Outcome = {}
Outcome.__index = Outcome

function Outcome:names(section, id)
  return self.entities[section] ~= nil and self.entities[section][id] ~= nil
end

function Outcome:has(section, id)
  if self:names(section, id) then
    return self.entities[section][id] ~= false
  end
  return Store.entity(section, id) ~= nil
end

function Outcome:id_by_unique(section, field, value)
  local stored = Store.id_by_unique(section, field, value)
  return self.uniques[section .. "|" .. field .. "|" .. value]
    or stored and not self:names(section, stored) and stored or nil
end

function Outcome:claim_uniques(section, entity)
  for field, declared in kong.db[section].schema:each_field() do
    local value = entity[field]
    if declared.unique and type(value) == "string" then
      if self:id_by_unique(section, field, value) then
        refuse("%s %s repeats another's %s", section, entity.id, field)
      end
      self.uniques[section .. "|" .. field .. "|" .. value] = entity.id
    end
  end
end

-- Kong reads a reference as a name first, and else as an id.
function Outcome:resolve_references(section, entity)
  for field, declared in kong.db[section].schema:each_field() do
    local key = entity[field]
    if declared.type == "foreign" and type(key) == "string" then
      local target = kong.db[declared.reference].schema
      local id = target.endpoint_key and self:id_by_unique(target.name, target.endpoint_key, key)
        or is_uuid(key) and self:has(target.name, key) and key
      if not id then
        refuse("the %s of %s %s does not exist", field, section, entity.id)
      end
      entity[field] = { id = id }
    end
  end
end

function Outcome:check_deletion(section, id)
  if not Store.entity(section, id) then
    refuse("%s %s is not there to delete", section, id)
  end
  for _, referring in ipairs(REFERRING[section]) do
    for _, referrer in ipairs(Store.referrers(referring.section, referring.field, id)) do
      if not self:names(referring.section, referrer) then
        refuse("%s %s still refers to %s %s", referring.section, referrer, section, id)
      end
    end
  end
end

local function without_nulls(value)
  for key, inner in pairs(value) do
    if inner == null then
      value[key] = nil
    elseif type(inner) == "table" then
      without_nulls(inner)
    end
  end
  return value
end

local function with_nulls_of(original, value)
  for key, inner in pairs(original) do
    if inner == null and value[key] == nil then
      value[key] = null
    elseif type(inner) == "table" and type(value[key]) == "table" then
      with_nulls_of(inner, value[key])
    end
  end
  return value
end

-- Hashes passwords, for one.
local function transformed(section, entity)
  local schema = kong.db[section].schema
  if not schema:has_transformations(entity) then
    return entity
  end
  local result = schema:transform(without_nulls(deep_copy(entity)))
  if not result then
    refuse("Kong cannot store %s %s", section, entity.id)
  end
  return with_nulls_of(entity, result)
end

-- Checks the entities against the rest of the store, which must not change meanwhile, and makes them ready for it.
function Delta.fit(entities)
  local outcome = setmetatable({ entities = entities, uniques = {} }, Outcome)
  for section, by_id in pairs(entities) do
    for id, entity in pairs(by_id) do
      if entity then
        outcome:claim_uniques(section, entity)
      else
        outcome:check_deletion(section, id)
      end
    end
  end
  for section, by_id in pairs(entities) do
    for id, entity in pairs(by_id) do
      if entity then
        outcome:resolve_references(section, entity)
        by_id[id] = transformed(section, entity)
      end
    end
  end
end

return Delta
