locals {
  results = jsondecode(lookup(local.result, "releases", "{}"))
}

output "name" {
  description = "The stack's name. Known at plan time; what uses it waits for all members."
  value       = var.name
  depends_on  = [data.external.outcome]
}

output "namespace" {
  description = "The stack's namespace. Known at plan time; what uses it waits for all members."
  value       = local.namespace
  depends_on  = [data.external.outcome]
}

output "releases" {
  description = "By name, each member's `namespace`, `status`, `revision`, `chart`, `chart_version` and `app_version`."
  value = {
    for name, release in local.results : name => {
      namespace     = lookup(release, "namespace", null)
      status        = lookup(release, "status", null)
      revision      = try(tonumber(release.revision), null)
      chart         = lookup(release, "chart", null)
      chart_version = lookup(release, "chart_version", null)
      app_version   = lookup(release, "app_version", null)
    }
  }
}

output "exports" {
  description = "By member and then by name, the text of each field in `exports`."
  value       = { for name, release in local.results : name => tomap(jsondecode(lookup(release, "exports", "{}"))) }
}

# A sensitive mark makes Terraform refuse a plain output of the whole module, so these two have one only on request.
# They choose from a map, because the result of `? :` has the marks of both sides.
output "notes" {
  description = "Null without `with_outputs`. By member, the chart's notes, with sensitive values replaced. Sensitive."
  value = {
    true  = sensitive({ for name, release in local.results : name => try(jsondecode(base64decode(release.outputs)).notes, null) })
    false = null
  }[var.with_outputs == true]
}

output "values" {
  description = "Null without `with_outputs`. By member, its values as JSON text, with the sensitive ones replaced. Sensitive."
  value = {
    true  = sensitive({ for name, release in local.results : name => try(jsondecode(base64decode(release.outputs)).values, null) })
    false = null
  }[var.with_outputs == true]
}
