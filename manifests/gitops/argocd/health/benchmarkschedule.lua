-- The health of the schedule itself. A failed run shows in the message, and does not block a sync that might fix it.
if obj.status == nil or obj.status.conditions == nil or obj.status.observedGeneration ~= obj.metadata.generation then
  return { status = "Progressing", message = "Waiting for the operator" }
end

local conditions = {}
for _, condition in ipairs(obj.status.conditions) do
  conditions[condition.type] = condition
end
local ready, stalled = conditions.Ready or {}, conditions.Stalled or {}

if stalled.status == "True" then
  return { status = "Degraded", message = stalled.message }
end
if ready.status ~= "True" then
  return { status = "Progressing", message = ready.message }
end
if obj.spec.suspend then
  return { status = "Suspended", message = ready.message }
end

local message, last = ready.message, obj.status.lastRun
if last ~= nil then
  message = message .. "; last run " .. last.name .. ": " .. (last.verdict or last.phase)
end
return { status = "Healthy", message = message }
