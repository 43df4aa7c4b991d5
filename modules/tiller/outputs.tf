output "namespace" {
  description = "Tiller's namespace, known at plan time. Give it to a release's `tiller_namespace`: the release is then made after Tiller and destroyed before it."
  value       = local.namespace
  depends_on  = [data.external.outcome]
}

output "service_account" {
  description = "The service account that Tiller runs as."
  value       = var.service_account != null ? var.service_account : lookup(local.plan, "service_account", null)
  depends_on  = [data.external.outcome]
}

output "image" {
  description = "Tiller's image."
  value       = lookup(local.result, "image", null)
}

output "tiller_version" {
  description = "Tiller's version."
  value       = lookup(local.result, "version", null)
}

output "ready" {
  description = "Whether Tiller is ready."
  value       = lookup(local.result, "ready", "false") == "true"
}
