output "name" {
  description = "The object's name. Known at plan time; what uses it waits for the patch."
  value       = var.name
  depends_on  = [data.external.outcome]
}

output "namespace" {
  description = "The object's namespace. Known at plan time; what uses it waits for the patch."
  value       = local.namespace
  depends_on  = [data.external.outcome]
}

output "status" {
  description = "`patched` once the object has what the patch says."
  value       = lookup(local.result, "status", null)
}
