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

# These two are marked only on request, since a mark makes Terraform refuse a plain output of the whole module.
output "notes" {
  description = "Null without `with_outputs`. The chart's notes, with sensitive values replaced. Sensitive."
  value       = [null, sensitive(lookup(jsondecode(base64decode(lookup(module.release.result, "outputs", base64encode("{}")))), "notes", null))][var.with_outputs == true ? 1 : 0]
}

output "values" {
  description = "Null without `with_outputs`. The release's values as JSON text, with the sensitive ones replaced. Sensitive."
  value       = [null, sensitive(lookup(jsondecode(base64decode(lookup(module.release.result, "outputs", base64encode("{}")))), "values", null))][var.with_outputs == true ? 1 : 0]
}
