# Outputs that must wait depend on this one. Depending on the whole module is a cycle when the thing is
# renamed and something downstream has create_before_destroy.
output "result" {
  description = "What the program says of the thing once it is in sync. Empty if it is not enabled."
  value       = local.plan.changed ? data.external.outcome.result : local.plan.result
}

output "planned" {
  description = "The result of the plan. Empty if the thing is not enabled."
  value       = local.plan.result
}
