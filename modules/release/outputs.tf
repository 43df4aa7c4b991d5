output "name" {
  description = "The release's name. Known at plan time; what uses it waits for the release."
  value       = var.name
  depends_on  = [data.external.outcome]
}

output "namespace" {
  description = "The release's namespace. Known at plan time; what uses it waits for the release."
  value       = local.namespace
  depends_on  = [data.external.outcome]
}

output "status" {
  description = "The status of the newest revision, such as `deployed`."
  value       = lookup(local.result, "status", null)
}

output "revision" {
  description = "The number of the newest revision."
  value       = try(tonumber(local.result.revision), null)
}

output "chart" {
  description = "The name of the installed chart."
  value       = lookup(local.result, "chart", null)
}

output "chart_version" {
  description = "The version of the installed chart."
  value       = lookup(local.result, "chart_version", null)
}

output "app_version" {
  description = "The installed chart's `appVersion`."
  value       = lookup(local.result, "app_version", null)
}

output "exports" {
  description = "By name, the text of each field in `exports`."
  value       = tomap(jsondecode(lookup(local.result, "exports", "{}")))
}

# A sensitive mark makes Terraform refuse a plain output of the whole module, so these two have one only on request.
# They choose from a map, because the result of `? :` has the marks of both sides.
output "notes" {
  description = "Null without `with_outputs`. The chart's notes, with sensitive values replaced. Sensitive."
  value = {
    true  = sensitive(try(jsondecode(base64decode(local.result.outputs)).notes, null))
    false = null
  }[var.with_outputs == true]
}

output "values" {
  description = "Null without `with_outputs`. The release's values as JSON text, with the sensitive ones replaced. Sensitive."
  value = {
    true  = sensitive(try(jsondecode(base64decode(local.result.outputs)).values, null))
    false = null
  }[var.with_outputs == true]
}
