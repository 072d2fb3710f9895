-- Argo CD's health check for a SelectorMigration.
local health = {status = "Progressing", message = "waiting for the operator"}
if obj.status == nil or obj.status.observedGeneration ~= obj.metadata.generation then
  return health
end
for _, condition in ipairs(obj.status.conditions or {}) do
  if condition.type == "Complete" then health.message = condition.message end
  if condition.type == "Complete" and condition.status == "True" then health.status = "Healthy" end
  if condition.type == "Stalled" and condition.status == "True" then health.status = "Degraded" end
end
if obj.status.phase == "Aborted" then health.status = "Degraded" end
if obj.status.phase == "Paused" or obj.status.phase == "Planned" then health.status = "Suspended" end
return health
