output "namespace" {
  description = "Tiller's namespace, known at plan time. Give it to a release's `tiller_namespace`: the release is then made after Tiller and destroyed before it."
  value       = local.namespace
  depends_on  = [module.tiller.result]
}

output "service_account" {
  description = "The service account that Tiller runs as."
  value       = var.service_account != null ? var.service_account : lookup(module.tiller.planned, "service_account", null)
  depends_on  = [module.tiller.result]
}

output "image" {
  description = "Tiller's image."
  value       = lookup(module.tiller.result, "image", null)
}

output "tiller_version" {
  description = "Tiller's version."
  value       = lookup(module.tiller.result, "version", null)
}

output "ready" {
  description = "Whether Tiller is ready."
  value       = lookup(module.tiller.result, "ready", "false") == "true"
}
