output "name" {
  description = "The release's name. Known at plan time; what uses it waits for the release."
  value       = var.name
  depends_on  = [module.release.result]
}

output "namespace" {
  description = "The release's namespace. Known at plan time; what uses it waits for the release."
  value       = local.namespace
  depends_on  = [module.release.result]
}

output "status" {
  description = "The status of the newest revision, such as `deployed`."
  value       = lookup(module.release.result, "status", null)
}

output "revision" {
  description = "The number of the newest revision."
  value       = try(tonumber(module.release.result.revision), null)
}

output "chart" {
  description = "The name of the installed chart."
  value       = lookup(module.release.result, "chart", null)
}

output "chart_version" {
  description = "The version of the installed chart."
  value       = lookup(module.release.result, "chart_version", null)
}

output "app_version" {
  description = "The installed chart's `appVersion`."
  value       = lookup(module.release.result, "app_version", null)
}

output "exports" {
  description = "By name, the text of each field in `exports`."
  value       = tomap(jsondecode(lookup(module.release.result, "exports", "{}")))
}

output "notes" {
  description = "The chart's notes, with sensitive values replaced. Sensitive."
  value       = sensitive(lookup(local.outputs, "notes", null))
  sensitive   = true
}

output "values" {
  description = "The release's values as JSON text, with the sensitive ones replaced. Sensitive."
  value       = sensitive(lookup(local.outputs, "values", null))
  sensitive   = true
}
