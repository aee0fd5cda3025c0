-- Answers 500 to the share of requests that belongs to a rule's invalid backends.

local FailingShare = {}

function FailingShare.last(share)
  if math.random() < share then
    return kong.response.error(500)
  end
end

return FailingShare
