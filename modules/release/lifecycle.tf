# Generated from templates/lifecycle.tf.j2 in tillerman's repository.

# Makes `tillerman release` behave like a resource. `plan` asks what there is to do, `sync` does it, and
# `outcome` reads the result. Destroying `owner` removes the release.
#
# The address of `owner` and its key are in users' states. A change to either removes what they have installed.
#
# nonsensitive(sensitive(x)) is x without its sensitive mark, whether it had one or not. One marked value would
# make Terraform suppress all output of a provisioner, so tillerman does the hiding instead.

locals {
  enabled = nonsensitive(sensitive(var.enabled))
  binary  = nonsensitive(sensitive(var.binary))

  # What tillerman is told. Its src/terraform/envelope.rs reads this.
  envelope = nonsensitive(sensitive(jsonencode({
    resource = "release"
    identity = local.identity
    enabled  = local.enabled
    origin   = terraform_data.origin.input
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
    module_owner   = one(values(terraform_data.owner))
  }))))
}

# Its result `change` is a token that stays the same until there is something to do.
# With enabled = false, it says what the removal would delete.
# A condition or a depends_on here would make Terraform put it off until the apply.
data "external" "plan" {
  # A module that was never enabled needs no tillerman.
  program = compact(["sh", "${path.module}/run.sh", local.has_owner ? "" : "--if-installed", local.binary, "release", "plan"])

  query = {
    module_version = "0.4.0"
    enabled        = local.enabled
    subject        = "release ${local.identity}"
    tillerman      = sensitive(local.envelope)
  }
}

# Stands for the release in the cluster. It must never be replaced, so the identity is its key: an unknown key
# is an error, whereas an unknown trigger would remove the release.
resource "terraform_data" "owner" {
  for_each = toset(local.has_owner ? [local.identity] : []) # name, namespace and enabled must be known at plan time

  # A destroy step sees nothing but its own resource. `input` is kept up to date, but Terraform prints it
  # without sensitive marks. So tillerman's plan chooses the settings that may go there.
  input = {
    NOTE     = "Destroying this removes the release from the cluster, unless the module block was deleted."
    format   = 2
    binary   = local.binary
    resource = "release"
    origin   = terraform_data.origin.input
    teardown = jsondecode(lookup(local.plan, "teardown", "{}"))
  }

  # This is never printed, so it can hold credentials. It keeps its first value.
  triggers_replace = sensitive(jsonencode({
    holder   = "release ${local.identity}"
    fields   = local.destroy_fields
    teardown = jsondecode(lookup(local.plan, "teardown", "{}"))
  }))

  lifecycle {
    ignore_changes = [triggers_replace]

    # tillerman reports a failed plan in its result. If it exited with an error, `terraform destroy` would fail too.
    precondition {
      condition     = lookup(local.plan, "error", "") == ""
      error_message = "tillerman cannot plan release ${local.identity}:\n${lookup(local.plan, "error", "")}"
    }
  }

  provisioner "local-exec" {
    when        = destroy
    interpreter = ["sh", "${path.module}/run.sh", self.input.binary, self.input.resource, "destroy"]
    command     = "--from-env"

    environment = {
      TILLERMAN_REQUEST = nonsensitive(sensitive(jsonencode({
        module_version = "0.4.0"
        module         = "release"
        module_owner   = self
      })))
    }
  }

  depends_on = [var.after]
}

# Is replaced, and so runs the apply, whenever there is something to do. Destroying it does nothing.
# If the owner stays although the module is disabled, this runs the destroy in its place.
resource "terraform_data" "sync" {
  # With the identity as its key, a rename would be a cycle if something downstream has create_before_destroy.
  count = local.has_owner ? 1 : 0

  input = "${local.plan.action}: ${local.plan.reason}"

  triggers_replace = {
    owner = one(values(terraform_data.owner)[*].id)
    token = substr(sha256(local.plan.change), 0, 12)

    # Terraform shows how these change even when it cannot ask tillerman. Only the last part of `chart` is
    # taken, since a path differs between checkouts and a URL may hold credentials.
    chart         = local.enabled ? try(basename(split("?", var.chart)[0]), null) : null
    chart_version = local.enabled ? var.chart_version : null
  }

  lifecycle {
    ignore_changes = [input]
  }

  provisioner "local-exec" {
    interpreter = ["sh", "${path.module}/run.sh", local.binary, "release", local.enabled ? "apply" : "destroy"]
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
  program = local.plan.changed ? [local.binary, "release", "status"] : ["echo", "{}"]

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
    error_message = "tillerman warns about release ${local.identity}:\n${lookup(local.plan, "warnings", "")}"
  }
}

# Remembers when this module block was first planned, which tells it from any other that declares the same
# release. Unlike the owner's id, that is known in the first plan. Destroying it does nothing.
resource "terraform_data" "origin" {
  input = {
    no_hooks  = local.no_hooks
    workspace = terraform.workspace

    # Two blocks for one release may be first planned together, with only one of them enabled.
    since = "${plantimestamp()} ${local.identity}${local.enabled ? "" : " disabled"}"
  }

  lifecycle {
    ignore_changes = [input]
  }
}
