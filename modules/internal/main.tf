# Makes a tillerman command behave like a resource. docs/concepts/terraform.md describes the whole.
#
# The addresses here, the owner's keys and what the owner holds are in users' states. A change to an
# address or a key uninstalls their releases. src/terraform/handoff reads the keys that begin with "module_".
#
# nonsensitive(sensitive(x)) is x without its mark, on every version. The program does the hiding instead.
#
# Each local costs every plan about two milliseconds per module, however little it does. So related values share
# one, and `[for x in [value] : result][0]` names a value on the way to a result.

locals {
  given = [for binary in [nonsensitive(sensitive(var.binary))] : {
    module_version = "0.3.0"

    enabled  = nonsensitive(sensitive(var.enabled))
    identity = nonsensitive(sensitive(var.identity))
    binary   = binary

    # A migration is never undone, and its plan is its status.
    removable = var.resource != "migrate"

    # Terraform 1.7 and OpenTofu 1.6 cannot. See sensitive.tf.
    sees_marks = can(issensitive("")) || !can(nonsensitive(""))

    run = ["sh", "${path.module}/run.sh", binary]
    # A module that was never enabled needs no program.
    run_if_installed = ["sh", "-c", "if command -v \"$0\" >/dev/null; then exec \"$0\" \"$@\"; fi; echo {}", binary]
    # A data source cannot be skipped on a condition that may be unknown, but it can be given nothing to do.
    idle = ["echo", "{}"]
  }][0]

  request = nonsensitive(sensitive(jsonencode(merge(var.request, { origin = local.origin, sensitive_fields = local.sensitive_fields }))))

  plan = [for result in [local.given.enabled ? data.external.plan.result : {}] : {
    answer = data.external.plan.result
    # The answer, unless that is about a destroy.
    result  = result
    changed = lookup(result, "changed", "false") == "true"
    quiet   = lookup(result, "warnings", "") == ""
  }][0]
}

# Its `change` stays the same until there is something to do. When the module is not enabled, it says what a
# destroy would do. A condition or a depends_on here would put it off until the apply.
data "external" "plan" {
  program = local.given.enabled || local.given.removable ? concat(local.given.enabled ? local.given.run : local.given.run_if_installed, [var.resource, "plan"]) : local.given.idle

  query = {
    module_version = local.given.module_version
    module_request = sensitive(local.given.enabled ? local.request : null)
    module_stored  = sensitive(local.given.enabled ? null : jsonencode(merge(local.teardown.stored, { withheld = jsondecode(local.teardown.withheld) })))
    module_handoff = sensitive(local.teardown.withheld)
    module_errors  = "in_result"
  }
}

# Stands for the thing's existence. It must never be replaced, so the identity is its key: there, an unknown
# value is an error and not an uninstall.
resource "terraform_data" "owner" {
  # If keep_on_destroy is set along with enabled = false, the owner must stay to learn of it.
  for_each = toset((local.given.enabled ? local.given.removable : local.keeps.some) ? [local.given.identity] : []) # name, namespace and enabled must be known at plan time

  # Updated in place, and printed: Terraform copies it to `output` without sensitive marks.
  input = merge(local.teardown.stored, {
    NOTE = "Destroying this removes the ${var.resource} from the cluster. But if its module block was deleted (\"not in configuration\"), the ${var.resource} stays there: to remove it, apply enabled = false first."
  })

  # Never printed, and never updated.
  triggers_replace = sensitive(local.teardown.withheld)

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

  depends_on = [var.after]
}

# Does the owner's work for a disabled stack that keeps only some members, since that owner stays.
resource "terraform_data" "disable" {
  count = local.given.enabled ? 0 : local.keeps.some && !local.keeps.all ? 1 : 0

  provisioner "local-exec" {
    interpreter = concat(local.given.run, [var.resource, "destroy"])
    command     = "--from-env"

    environment = {
      TILLERMAN_REQUEST = nonsensitive(sensitive(jsonencode({
        module_stored = merge(local.teardown.stored, { owner = terraform_data.owner[local.given.identity].id, withheld = jsondecode(local.teardown.withheld) })
      })))
    }
  }
}

# Replaced, and so run, whenever there is something to do.
resource "terraform_data" "sync" {
  # Not keyed by the identity: under a downstream create_before_destroy, a rename would be a cycle.
  count = local.given.enabled ? 1 : 0

  input            = "${local.plan.result.action}: ${local.plan.result.reason}"
  triggers_replace = merge(local.declared, { change = local.plan.result.change, owner = one([for owner in terraform_data.owner : owner.id]) })

  lifecycle {
    ignore_changes = [input]

    # A program that fails would also stop `terraform destroy`, which plans first. There, this is only a warning.
    # It must not be on the data source, which any change upstream would then put off until the apply.
    precondition {
      condition     = lookup(local.plan.result, "error", "") == ""
      error_message = "tillerman cannot plan ${var.resource} ${local.given.identity}:\n${lookup(local.plan.result, "error", "")}"
    }
  }

  provisioner "local-exec" {
    interpreter = concat(local.given.run, [var.resource, "apply"])
    command     = "--from-env"

    # A provisioner has no stdin, and Linux caps each variable at 128 KiB.
    environment = one([
      for packed in [base64gzip(jsonencode({ change = local.plan.result.change, owner = one([for owner in terraform_data.owner : owner.id]), module_version = local.given.module_version, module_request = local.request }))] :
      merge(
        { TILLERMAN_REQUEST = "gzip:${ceil(length(packed) / 100000)}" },
        { for index, start in range(0, length(packed), 100000) : "TILLERMAN_REQUEST_${index + 1}" => substr(packed, start, 100000) },
      )
    ])
  }

  depends_on = [var.after]
}

# The outputs after a change. Terraform prints its query exactly when `sync` is created or destroyed, and with no
# former value beside it, so the plan's words go here.
data "external" "outcome" {
  program = local.plan.changed ? [local.given.binary, var.resource, local.given.removable ? "status" : "plan"] : local.given.idle

  query = !(local.given.enabled ? local.plan.changed : length(local.plan.answer) > 0) ? {} : {
    module_request = sensitive(local.given.enabled ? local.request : null)
    plan = join("\n", compact([
      "${local.plan.answer.action} ${local.given.identity}: ${local.plan.answer.reason}",
      local.plan.answer.cluster == "" ? "" : "cluster: ${local.plan.answer.cluster}",
      local.plan.answer.diff,
      local.given.enabled ? "" : lookup(local.plan.answer, "error", local.plan.answer.warnings),
    ]))
    # It holds no secret. The mark keeps it to `terraform show -json`.
    changes = sensitive(local.plan.answer.changes)
  }

  depends_on = [terraform_data.sync]
}

# The one way to show a warning in a plan that has no changes.
check "warnings" {
  assert {
    condition     = local.plan.quiet
    error_message = "tillerman warns about ${var.resource} ${local.given.identity}:\n${lookup(local.plan.result, "warnings", "")}"
  }
}
