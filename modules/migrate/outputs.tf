output "tiller_namespace" {
  description = "The namespace of Tiller's records. Known at plan time; what uses it waits for the migration."
  value       = local.tiller_namespace
  depends_on  = [data.external.outcome]
}

output "releases" {
  description = "By name, each Helm 2 release's `state`, and the `namespace` of its copy."
  value = {
    for name, release in jsondecode(lookup(local.result, "releases", "{}")) :
    name => { state = lookup(release, "state", null), namespace = lookup(release, "namespace", null) }
  }
}
