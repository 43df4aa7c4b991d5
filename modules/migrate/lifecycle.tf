# Generated from templates/lifecycle.tf.j2 in tillerman's repository.

# Makes `tillerman migrate` behave like a resource. `plan` asks what there is to do, `sync` does it, and
# `outcome` reads the result.
#
# nonsensitive(sensitive(x)) is x without its sensitive mark, whether it had one or not. One marked value would
# make Terraform suppress all output of a provisioner, so tillerman does the hiding instead.

locals {
  enabled = nonsensitive(sensitive(var.enabled))
  binary  = nonsensitive(sensitive(var.binary))

  # What tillerman is told. Its src/terraform/envelope.rs reads this.
  envelope = nonsensitive(sensitive(jsonencode({
    resource = "migrate"
    identity = local.identity
    enabled  = local.enabled
    request  = local.request
    marked   = keys(merge(local.marked_1, local.marked_2, local.marked_3, local.marked_4))

    # Terraform 1.7 and OpenTofu 1.6 cannot tell a module what is marked.
    sees_marks = can(issensitive("")) || !can(nonsensitive(""))
  })))

  plan   = data.external.plan.result
  result = local.plan.changed ? data.external.outcome.result : local.plan

  # A provisioner has no stdin, so `sync` passes this in environment variables.
  packed = base64gzip(nonsensitive(sensitive(jsonencode({
    module_version = "0.4.0"
    tillerman      = local.envelope
    change         = lookup(local.plan, "change", null)
  }))))
}

# Its result `change` is a token that stays the same until there is something to do.
# A condition or a depends_on here would make Terraform put it off until the apply.
data "external" "plan" {
  program = local.enabled ? ["sh", "${path.module}/run.sh", local.binary, "migrate", "plan"] : ["echo", jsonencode({ changed = "false" })]

  query = {
    module_version = "0.4.0"
    enabled        = local.enabled
    subject        = "migrate ${local.identity}"
    tillerman      = sensitive(local.envelope)
  }
}

# Is replaced, and so runs the apply, whenever there is something to do. Destroying it does nothing.
resource "terraform_data" "sync" {
  # With the identity as its key, a rename would be a cycle if something downstream has create_before_destroy.
  count = local.enabled ? 1 : 0

  input = "${local.plan.action}: ${local.plan.reason}"

  triggers_replace = { token = substr(sha256(local.plan.change), 0, 12) }

  lifecycle {
    ignore_changes = [input]

    # tillerman reports a failed plan in its result. If it exited with an error, `terraform destroy` would fail too.
    precondition {
      condition     = lookup(local.plan, "error", "") == ""
      error_message = "tillerman cannot plan migrate ${local.identity}:\n${lookup(local.plan, "error", "")}"
    }
  }

  provisioner "local-exec" {
    interpreter = ["sh", "${path.module}/run.sh", local.binary, "migrate", "apply"]
    command     = "--from-env"

    # Linux caps each variable at 128 KiB.
    environment = merge(
      { TILLERMAN_REQUEST = "gzip:${ceil(length(local.packed) / 100000)}" },
      {
        for index, start in range(0, length(local.packed), 100000) :
        "TILLERMAN_REQUEST_${index + 1}" => substr(local.packed, start, 100000)
      },
    )
  }

  depends_on = [var.after]
}

# Reads the outputs after an apply. Terraform prints its query whenever `sync` changes, so tillerman's plan goes there.
data "external" "outcome" {
  # `count` must be known at plan time, so with nothing to read it runs a program that does nothing.
  program = local.plan.changed ? [local.binary, "migrate", "plan"] : ["echo", "{}"]

  query = {
    plan      = lookup(local.plan, "plan", "")
    tillerman = sensitive(local.plan.changed ? local.envelope : "")

    # This holds no secret. The mark keeps it out of the printed plan, and `terraform show -json` still has it.
    changes = sensitive(lookup(local.plan, "changes", "[]"))
  }

  depends_on = [terraform_data.sync]
}

# Only a check can show a warning in a plan that has no changes.
check "warnings" {
  assert {
    condition     = lookup(local.plan, "warnings", "") == ""
    error_message = "tillerman warns about migrate ${local.identity}:\n${lookup(local.plan, "warnings", "")}"
  }
}
