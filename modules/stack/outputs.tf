output "name" {
  description = "The stack's name. Known at plan time; what uses it waits for all members."
  value       = var.name
  depends_on  = [module.stack.result]
}

output "namespace" {
  description = "The stack's namespace. Known at plan time; what uses it waits for all members."
  value       = local.namespace
  depends_on  = [module.stack.result]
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

# These two are marked only on request, since a mark makes Terraform refuse a plain output of the whole module.
output "notes" {
  description = "Null without `with_outputs`. By member, the chart's notes, with sensitive values replaced. Sensitive."
  value       = [null, sensitive({ for name, outputs in local.outputs : name => lookup(outputs, "notes", null) })][var.with_outputs == true ? 1 : 0]
}

output "values" {
  description = "Null without `with_outputs`. By member, its values as JSON text, with the sensitive ones replaced. Sensitive."
  value       = [null, sensitive({ for name, outputs in local.outputs : name => lookup(outputs, "values", null) })][var.with_outputs == true ? 1 : 0]
}
