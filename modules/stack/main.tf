# What is particular to a stack. lifecycle.tf has the mechanism that all modules share.

locals {
  name      = nonsensitive(sensitive(var.name))
  namespace = var.namespace == null ? "default" : var.namespace
  home      = coalesce(one(values(terraform_data.home)[*].input), local.namespace)

  # A new identity uninstalls all members.
  identity = nonsensitive(sensitive("${local.home}/${local.name}"))

  # The names of the members are shown even if the whole map is sensitive.
  releases = nonsensitive(sensitive(var.releases))
  members  = { for name in keys(local.releases) : name => merge({ namespace = local.namespace }, var.defaults, var.releases[name]) }

  # A destroy step never sees the settings of the apply that destroys it. So if keep_on_destroy or no_hooks may have
  # been set along with enabled = false, the owner stays and `sync` does its work. If no_hooks was there from the
  # start, the owner knows of it.
  sections = merge(local.releases, { "(defaults)" = var.defaults })
  no_hooks = nonsensitive(sensitive([
    for name, fields in local.sections : name
    if anytrue([try(tobool(fields.no_hooks), false), try(tobool(fields.disable_webhooks), false)])
  ]))
  has_owner = local.enabled ? true : nonsensitive(sensitive(anytrue(concat(
    [for fields in local.sections : try(tobool(fields.keep_on_destroy), false)],
    [for name in local.no_hooks : !contains(try(terraform_data.origin.input.no_hooks, []), name)],
  ))))
}

# Remembers the stack's first namespace, where its list of members stays. If the list moved, this would be another
# stack, and even the members that name their own namespace would be uninstalled.
resource "terraform_data" "home" {
  for_each = toset([local.name]) # name must be known at plan time

  input = nonsensitive(sensitive(local.namespace))

  lifecycle {
    ignore_changes = [input]
  }
}
