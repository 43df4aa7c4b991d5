locals {
  namespace = var.namespace == null ? "default" : var.namespace

  name = nonsensitive(sensitive(var.name))
  home = concat([for home in terraform_data.home : home.input], [local.namespace])[0]
  defaults = [
    var.defaults,
    try(merge(var.defaults, { namespace = coalesce(try(var.defaults.namespace, null), local.namespace) }), var.defaults),
  ][local.home == nonsensitive(sensitive(local.namespace)) ? 0 : 1]

  # What is not a map counts as empty, and the program refuses it. ../internal/declared.tf explains the idioms.
  members = [for type in [true ? null : var.releases] : [{}, nonsensitive(sensitive(var.releases))][nonsensitive(sensitive(can(merge(type, {})) ? 1 : 0))]][0]
  sections = {
    for name, fields in merge({ "the defaults" = local.defaults }, local.members) :
    name => [for type in [true ? null : fields] : merge([{}, fields][can(merge(type, {})) ? 1 : 0], {})][0]
  }

  results = jsondecode(lookup(module.stack.result, "releases", "{}"))
  outputs = { for name, result in local.results : name => jsondecode(base64decode(lookup(result, "outputs", base64encode("{}")))) }
}

# The stack's first namespace, where its list of members stays. If the list moved, the stack would be another one,
# and even the members that name their own namespace would be uninstalled.
resource "terraform_data" "home" {
  for_each = toset([local.name]) # name must be known at plan time

  input = nonsensitive(sensitive(local.namespace))

  lifecycle {
    ignore_changes = [input]
  }
}

module "stack" {
  source = "../internal"

  resource = "stack"
  identity = "${local.home}/${var.name}"
  request  = merge(local.request, { namespace = local.home, defaults = local.defaults })
  sections = local.sections
  binary   = var.binary
  enabled  = var.enabled
  after    = var.after
}
