# Makes a tillerman command behave like a resource. docs/terraform.md describes the whole.
#
# The addresses here, the owner's keys and what the owner holds are in users' states. A change to an
# address or a key uninstalls their releases. src/cli/handoff reads the keys that begin with "module_".
#
# nonsensitive(sensitive(x)) is x without its mark, on every version. The program does the hiding instead.

locals {
  module_version = "0.2.0"

  enabled  = nonsensitive(sensitive(var.enabled))
  identity = nonsensitive(sensitive(var.identity))
  binary   = nonsensitive(sensitive(var.binary))
  request  = nonsensitive(sensitive(jsonencode(merge(var.request, { sensitive_fields = local.sensitive_fields }))))

  run = ["sh", "${path.module}/run.sh", local.binary]
  # A data source cannot be skipped on a condition that may be unknown, but it can be given nothing to do.
  idle = ["echo", "{}"]

  # A migration is never undone, and its plan is its status.
  removable = var.resource != "migrate"
  # If keep_on_destroy is set along with enabled = false, the owner must stay to learn of it.
  owned = local.enabled ? local.removable : nonsensitive(sensitive(try(tobool(var.request.keep_on_destroy), false) == true))

  plan    = data.external.plan.result
  changed = lookup(local.plan, "changed", "false") == "true"
  quiet   = lookup(local.plan, "warnings", "") == ""
}

# Its `change` stays the same until there is something to do.
data "external" "plan" {
  # When it is not enabled, there is no request, and at most fresh credentials to hand to the destroy.
  program = (local.enabled ? true : local.connection != "") ? concat(local.run, [var.resource, "plan"]) : local.idle

  query = {
    module_version = local.module_version
    module_request = sensitive(local.enabled ? local.request : null)
    module_handoff = sensitive(local.withheld)
    module_errors  = "in_result"
  }
}

# Stands for the thing's existence. It must never be replaced, so the identity is its key: there, an unknown
# value is an error and not an uninstall.
resource "terraform_data" "owner" {
  for_each = toset(local.owned ? [local.identity] : []) # name, namespace and enabled must be known at plan time

  # Updated in place, and printed: Terraform copies it to `output` without sensitive marks.
  input = {
    format     = 1
    binary     = local.binary
    resource   = var.resource
    settings   = local.settings
    connection = local.connection
  }

  # Never printed, and never updated.
  triggers_replace = sensitive(local.withheld)

  lifecycle {
    ignore_changes = [triggers_replace]
  }

  provisioner "local-exec" {
    when        = destroy
    interpreter = ["sh", "${path.module}/run.sh", self.input.binary, self.input.resource, "destroy"]
    command     = "--from-env"

    environment = {
      TILLERMAN_REQUEST = nonsensitive(sensitive(jsonencode({
        module_stored = merge(self.input, { owner = self.id, withheld = jsondecode(self.triggers_replace) })
      })))
    }
  }
}

# Replaced, and so run, whenever there is something to do.
resource "terraform_data" "sync" {
  # Not keyed by the identity: under a downstream create_before_destroy, a rename would be a cycle.
  count = local.enabled ? 1 : 0

  input            = "${local.plan.action}: ${local.plan.reason}"
  triggers_replace = { change = local.plan.change, owner = local.removable ? terraform_data.owner[local.identity].id : null }

  lifecycle {
    ignore_changes = [input]

    # A program that fails would also stop `terraform destroy`, which plans first. There, this is only a warning.
    # It must not be on the data source, which any change upstream would then put off until the apply.
    precondition {
      condition     = lookup(local.plan, "error", "") == ""
      error_message = "tillerman cannot plan ${var.resource} ${local.identity}:\n${lookup(local.plan, "error", "")}"
    }
  }

  provisioner "local-exec" {
    interpreter = concat(local.run, [var.resource, "apply"])
    command     = "--from-env"

    # A provisioner has no stdin, and Linux caps each variable at 128 KiB.
    environment = one([
      for packed in [base64gzip(jsonencode(merge(self.triggers_replace, { module_version = local.module_version, module_request = local.request })))] :
      merge(
        { TILLERMAN_REQUEST = "gzip:${ceil(length(packed) / 100000)}" },
        { for index, start in range(0, length(packed), 100000) : "TILLERMAN_REQUEST_${index + 1}" => substr(packed, start, 100000) },
      )
    ])
  }
}

# The outputs after a change. Terraform prints its query exactly when there is one, and with no former
# value beside it, so the plan's words go here.
data "external" "outcome" {
  program = local.changed ? [local.binary, var.resource, local.removable ? "status" : "plan"] : local.idle

  query = !local.changed ? {} : {
    module_request = sensitive(local.request)
    plan           = join("\n", compact(["${local.plan.action} ${local.identity}: ${local.plan.reason}", local.plan.diff]))
  }

  depends_on = [terraform_data.sync]
}

# The one way to show a warning in a plan that has no changes.
check "warnings" {
  assert {
    condition     = local.quiet
    error_message = "tillerman warns about ${var.resource} ${local.identity}:\n${lookup(local.plan, "warnings", "")}"
  }
}
