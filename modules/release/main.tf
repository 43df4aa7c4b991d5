# What is particular to a release. lifecycle.tf has the mechanism that all modules share.

locals {
  namespace = var.namespace == null ? "default" : var.namespace

  # A new identity uninstalls the old release.
  identity = nonsensitive(sensitive("${local.namespace}/${var.name}"))

  # A destroy step never sees the settings of the apply that destroys it. So if keep_on_destroy or no_hooks may have
  # been set along with enabled = false, the owner stays and `sync` does its work. If no_hooks was there from the
  # start, the owner knows of it.
  no_hooks = nonsensitive(sensitive(var.no_hooks == true || var.disable_webhooks == true))
  has_owner = local.enabled ? true : anytrue([
    nonsensitive(sensitive(var.keep_on_destroy == true)),
    local.no_hooks ? !try(terraform_data.origin.input.no_hooks, false) : false,
  ])
}
