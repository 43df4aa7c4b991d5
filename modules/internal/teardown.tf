# What a destroy needs. Its provisioner sees only the owner, so this is split in two: settings, which the
# owner may print and keeps up to date, and what is withheld, which it can hide but not update.

locals {
  secret_by_nature = ["kubernetes", "tiller_tls", "defaults/tiller_tls"]

  teardown_fields = [
    "debug", "disable_webhooks", "driver", "force_destroy", "helm", "helm_home", "home", "host", "if_unreachable",
    "keep_history", "keep_on_destroy", "kube_context", "kubeconfig", "kubectl", "kubernetes", "name", "namespace",
    "no_hooks", "stale_after", "tiller_connection_timeout", "tiller_host", "tiller_namespace", "tiller_tls", "timeout",
    "wait",
  ]

  # By path in the request.
  teardown_marked = merge(
    { for field in local.teardown_fields : field => var.request[field] if contains(keys(var.request), field) },
    { for field in local.teardown_fields : "defaults/${field}" => try(var.request.defaults[field], null) if var.resource == "stack" },
  )
  teardown = {
    for path, value in jsondecode(nonsensitive(sensitive(jsonencode(local.teardown_marked)))) : path => value
    if value != null && local.removable
  }

  settings = {
    for path, value in local.teardown : path => value
    if !contains(local.secret_by_nature, path) && (
      !local.sees_marks || path == "name" || path == "namespace" ||
      !try(issensitive(jsonencode(local.teardown_marked[path])), can(nonsensitive(jsonencode(local.teardown_marked[path]))))
    )
  }
  withheld_fields = { for path, value in local.teardown : path => value if !contains(keys(local.settings), path) }

  # A digest of where the withheld fields lead. New credentials leave it the same; another cluster does not.
  connection = length(local.withheld_fields) == 0 ? "" : sha256(jsonencode({
    for path, value in local.withheld_fields : path => !contains(local.secret_by_nature, path) ? jsonencode(value) : jsonencode([
      try(value.host, null), try(value.cluster_ca_certificate, value.ca_certificate, null)
    ])
  }))

  # A stack that is being disabled may have been told only now what to keep.
  member_settings = jsondecode(local.enabled ? "{}" : nonsensitive(sensitive(jsonencode({
    for name, fields in local.sections : name => {
      for field, given in fields : field => given if contains(["driver", "keep_on_destroy", "namespace", "tiller_namespace"], field)
    } if !strcontains(name, " ")
  }))))
  keep_on_destroy = {
    for name, fields in local.sections : name => nonsensitive(sensitive(merge({ keep_on_destroy = null }, fields).keep_on_destroy))
  }
  keeps_by_default = anytrue([for name, keep in local.keep_on_destroy : try(tobool(keep) == true, false) if strcontains(name, " ")])
  members_kept = [
    for name, keep in local.keep_on_destroy : try(coalesce(tobool(keep)), local.keeps_by_default) if !strcontains(name, " ")
  ]
  keeps_some = local.keeps_by_default || anytrue(local.members_kept)
  keeps_all  = alltrue(local.members_kept)

  stored = {
    format     = 1
    binary     = local.binary
    resource   = var.resource
    connection = local.connection
    origin     = local.origin
    settings   = merge(local.settings, { for key in ["releases"] : key => local.member_settings if length(local.member_settings) > 0 })
  }

  withheld = jsonencode({
    connection = local.connection
    holder     = "${var.resource} ${local.identity}"
    fields     = local.withheld_fields
    sensitive_fields = flatten([
      for path in keys(local.withheld_fields) : [
        for at in local.sensitive_fields : at if startswith("${at}/", "/${path}/") || startswith("/${path}", "${at}/")
      ]
    ])
  })
}
