# Makes a tillerman command behave like a resource, in syntax that Terraform 0.11 and 0.12 both take.
# src/terraform/legacy.rs reads the keys that begin with "module_".

# The first releases of 0.12 cannot ignore one key of a map.
terraform {
  required_version = ">= 0.11.14, != 0.12.0, != 0.12.1, != 0.12.2, < 0.13"
}

locals {
  module_version = "0.3.0"

  enabled = "${var.enabled ? "true" : "false"}"
  owner   = "${join("", null_resource.owner.*.id)}"
}

# Its `change` stays the same until there is something to do.
data "external" "plan" {
  program = ["${var.binary}", "${var.resource}", "plan"]

  query = {
    module_version = "${local.module_version}"
    module_enabled = "${local.enabled}"
    module_legacy  = "${base64gzip(var.request)}"
  }
}

# Stands for the thing's existence. Its address and its triggers are in users' states, and a change to
# either uninstalls their releases.
resource "null_resource" "owner" {
  # An unknown trigger would replace it. In `count`, an unknown value is an error instead.
  count = "${var.enabled && length("-${var.name}${var.namespace}${var.tiller_namespace}") > 0 ? 1 : 0}"

  triggers = {
    name             = "${var.name}"
    namespace        = "${var.namespace}"
    tiller_namespace = "${var.tiller_namespace}"
  }

  # Each version understands one of the two spellings.
  lifecycle {
    ignore_changes = ["triggers.tiller_namespace", "triggers[\"tiller_namespace\"]"]
  }

  # It is here for its reference, which orders the owner after `after`.
  provisioner "local-exec" {
    command = "true"

    environment = {
      AFTER = "${md5(jsonencode(var.after))}"
    }
  }

  # Triggers are printed, so the credentials come from the configuration. The names cannot: they may
  # come from Tiller's module, and would then make a cycle whenever that has work to do.
  provisioner "local-exec" {
    when        = "destroy"
    interpreter = ["${var.binary}", "${var.resource}", "destroy"]
    command     = "--from-env"

    environment = {
      TILLERMAN_REQUEST = "${jsonencode(merge(self.triggers, map("owner", self.id, "module_legacy", base64gzip(var.teardown))))}"
    }
  }
}

# Replaced, and so run, whenever there is something to do.
resource "null_resource" "sync" {
  triggers = {
    change = "${data.external.plan.result["change"]}"
    owner  = "${local.owner}"
  }

  provisioner "local-exec" {
    interpreter = ["${var.binary}", "${var.resource}", "apply"]
    command     = "--from-env"

    environment = {
      AFTER             = "${md5(jsonencode(var.after))}"
      TILLERMAN_REQUEST = "${jsonencode(merge(self.triggers, map("module_enabled", local.enabled, "module_legacy", base64gzip(var.request))))}"
    }
  }
}

# There to be printed. It is replaced along with `sync`, and otherwise keeps its words.
# It also says the format of the state, since a further trigger on the owner would uninstall.
resource "null_resource" "plan" {
  triggers = {
    change = "${data.external.plan.result["change"]}"
    format = "1"
    plan   = "${data.external.plan.result["plan"]}"
  }

  lifecycle {
    ignore_changes = ["triggers.plan", "triggers[\"plan\"]"]
  }
}

# The outputs. A new `sync` puts it off until after the apply, and keeps its query out of the plan.
data "external" "outcome" {
  program = ["${var.binary}", "${var.resource}", "status"]

  query = {
    module_enabled = "${local.enabled}"
    module_legacy  = "${replace(null_resource.sync.id, "/^.*$/", base64gzip(var.request))}"
  }
}
