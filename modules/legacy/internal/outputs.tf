output "name" {
  description = "Known at plan time; what uses it waits for the apply."
  value       = "${var.name}"
  depends_on  = ["null_resource.sync"]
}

output "namespace" {
  description = "Known at plan time; what uses it waits for the apply."
  value       = "${var.namespace}"
  depends_on  = ["null_resource.sync"]
}

output "result" {
  description = "The result of `tillerman status` after the apply."
  value       = "${data.external.outcome.result}"
}

output "warnings" {
  description = "The warnings of the plan, one a line."
  value       = "${data.external.plan.result["warnings"]}"
}
