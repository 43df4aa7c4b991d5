# What is particular to a patch. lifecycle.tf has the mechanism that all modules share.

locals {
  namespace = var.namespace == null ? "default" : var.namespace

  # A new identity takes the patch off the old object. The default namespace is left out, since the kind may have none.
  identity = nonsensitive(sensitive(join("/", compact([
    lower(var.kind),
    local.namespace == "default" ? "" : local.namespace,
    var.name,
  ]))))

  # A destroy step never sees the settings of the apply that destroys it. So if keep_on_destroy may have been set
  # along with enabled = false, the owner stays and `sync` does its work.
  has_owner = local.enabled || nonsensitive(sensitive(var.keep_on_destroy == true))
}
