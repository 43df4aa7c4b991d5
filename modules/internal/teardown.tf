# What a destroy needs. Its provisioner sees only the owner, so this is split in two: what is stored, which the
# owner may print and keeps up to date, and what is withheld, which it can hide but not update.

locals {
  # By path in the request, with their marks.
  teardown_fields = [
    for fields in [[
      "debug", "disable_webhooks", "driver", "force_destroy", "helm", "helm_home", "home", "host", "if_unreachable",
      "keep_history", "keep_on_destroy", "kube_context", "kubeconfig", "kubectl", "kubernetes", "name", "namespace",
      "no_hooks", "stale_after", "tiller_connection_timeout", "tiller_host", "tiller_namespace", "tiller_tls", "timeout",
      "wait",
      ]] : merge(
      [for request in [merge({ for field in fields : field => null }, var.request)] : { for field in fields : field => request[field] }][0],
      { for field in fields : "defaults/${field}" => try(var.request.defaults[field], null) if var.resource == "stack" },
    )
  ][0]

  teardown = [
    for secret_by_nature in [["kubernetes", "tiller_tls", "defaults/tiller_tls"]] : [
      for fields in [{
        for path, value in jsondecode(nonsensitive(sensitive(jsonencode(local.teardown_fields)))) : path => value
        if value != null && local.given.removable
        }] : [
        for withheld in [{
          for path, value in fields : path => value
          if contains(secret_by_nature, path) || (
            local.given.sees_marks && path != "name" && path != "namespace" &&
            try(issensitive(jsonencode(local.teardown_fields[path])), can(nonsensitive(jsonencode(local.teardown_fields[path]))))
          )
          }] : [
          # A digest of where the withheld fields lead. New credentials leave it the same; another cluster does not.
          for connection in [length(withheld) == 0 ? "" : sha256(jsonencode({
            for path, value in withheld : path => !contains(secret_by_nature, path) ? jsonencode(value) : jsonencode([
              try(value.host, null), try(value.cluster_ca_certificate, value.ca_certificate, null)
            ])
            }))] : {
            stored = {
              format     = 1
              binary     = local.given.binary
              resource   = var.resource
              connection = connection
              origin     = local.origin
              settings = merge(
                { for path, value in fields : path => value if !contains(keys(withheld), path) },
                { for key in ["releases"] : key => local.keeps.settings if length(local.keeps.settings) > 0 },
              )
            }
            withheld = jsonencode({
              connection = connection
              holder     = "${var.resource} ${local.given.identity}"
              fields     = withheld
              sensitive_fields = flatten([
                for path in keys(withheld) : [
                  for at in local.sensitive_fields : at if startswith("${at}/", "/${path}/") || startswith("/${path}", "${at}/")
                ]
              ])
            })
          }
        ][0]
      ][0]
    ][0]
  ][0]

  # Which releases a destroy leaves in place.
  keeps = [
    for keep_on_destroy in [{
      for name, fields in var.sections : name => nonsensitive(sensitive(merge({ keep_on_destroy = null }, fields).keep_on_destroy))
      }] : [
      for by_default in [anytrue([for name, keep in keep_on_destroy : try(tobool(keep) == true, false) if strcontains(name, " ")])] : [
        for members in [[for name, keep in keep_on_destroy : try(coalesce(tobool(keep)), by_default) if !strcontains(name, " ")]] : {
          some = by_default || anytrue(members)
          all  = alltrue(members)

          # A stack that is being disabled may have been told only now what to keep.
          settings = jsondecode(local.given.enabled ? "{}" : nonsensitive(sensitive(jsonencode({
            for name, fields in var.sections : name => {
              for field, given in fields : field => given if contains(["driver", "keep_on_destroy", "namespace", "tiller_namespace"], field)
            } if !strcontains(name, " ")
          }))))
        }
      ][0]
    ][0]
  ][0]
}
