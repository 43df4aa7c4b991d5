# Makes a tillerman command behave like a resource, in syntax that Terraform 0.11 and 0.12 both take.
# src/terraform/legacy.rs reads the keys that begin with "module_".

# The first releases of 0.12 cannot ignore one key of a map.
terraform {
  required_version = ">= 0.11.14, != 0.12.0, != 0.12.1, != 0.12.2, < 0.13"
}

locals {
  module_version = "0.4.0"

  # Only 0.11 rounds a division.
  terraform_version = "${1 / 2 == 0 ? "0.11" : "0.12"}"

  enabled = "${var.enabled ? "true" : "false"}"
  owner   = "${join("", null_resource.owner.*.id)}"
  request = "${base64gzip(var.request)}"
}

# Asks tillerman what there is to do. Its result `change` is a token that stays the same until there is something.
data "external" "plan" {
  program = ["${var.binary}", "${var.resource}", "plan"]

  query = {
    module_version   = "${local.module_version}"
    module_terraform = "${local.terraform_version}"
    module_enabled   = "${local.enabled}"
    module_legacy    = "${local.request}"
  }
}

# These versions of Terraform read a data source before they plan, so it gets the old values of other resources.
# If the request has changed since, tillerman's plan is outdated. The apply then runs with a new token of its own.
locals {
  planned_enabled = "${data.external.plan.query["module_enabled"] ? "true" : "false"}"
  planned_request = "${data.external.plan.query["module_legacy"]}"
  is_outdated     = "${local.planned_enabled != local.enabled || local.planned_request != local.request}"

  outdated_plan = "unknown: the settings change in this apply, and Terraform asked tillerman with the old ones. The apply will use the new ones, and this plan does not show what it will do."

  change       = "${local.is_outdated ? uuid() : data.external.plan.result["change"]}"
  plan         = "${local.is_outdated ? local.outdated_plan : data.external.plan.result["plan"]}"
  line_numbers = "${local.is_outdated ? "1" : data.external.plan.result["line_numbers"]}"
}

# Stands for the release or the Tiller in the cluster, and removes it when it is destroyed. Its address and its
# triggers are in users' states, and a change to either uninstalls their releases.
resource "null_resource" "owner" {
  # An unknown trigger would replace it. In `count`, an unknown value is an error instead.
  count = "${var.enabled && length("-${var.name}${var.namespace}${var.tiller_namespace}") > 0 ? 1 : 0}"

  triggers = {
    name             = "${var.name}"
    namespace        = "${var.namespace}"
    tiller_namespace = "${var.tiller_namespace}"
  }

  # Terraform 0.11 and 0.12 each understand one of the two spellings.
  lifecycle {
    ignore_changes = ["triggers.tiller_namespace", "triggers[\"tiller_namespace\"]"]
  }

  # This does nothing. Its reference makes Terraform create the owner after `after`, and destroy it before.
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

# Is replaced, and so runs the apply, whenever there is something to do. Destroying it does nothing.
resource "null_resource" "sync" {
  # `format` is the version of the owner's triggers. It stands here, since a new trigger there would uninstall.
  triggers = {
    change = "${var.enabled ? local.change : "not enabled"}"
    format = "1"
    owner  = "${local.owner}"
  }

  provisioner "local-exec" {
    interpreter = ["${var.binary}", "${var.resource}", "apply"]
    command     = "--from-env"

    environment = {
      AFTER             = "${md5(jsonencode(var.after))}"
      TILLERMAN_REQUEST = "${jsonencode(map("change", self.triggers["change"], "owner", local.owner, "module_enabled", local.enabled, "module_legacy", local.request))}"
    }
  }
}

# Shows tillerman's plan. Terraform prints a data source whenever it has to wait for a new `sync`.
data "null_data_source" "plan" {
  inputs = "${zipmap(split(" ", local.line_numbers), split("\n", local.plan))}"

  has_computed_default = "${null_resource.sync.id}"
}

# Reads the outputs. The id of a new `sync` puts it off until after the apply, and keeps the request out of the plan.
data "external" "outcome" {
  program = ["${var.binary}", "${var.resource}", "status"]

  query = {
    module_enabled = "${local.enabled}"
    module_legacy  = "${replace(null_resource.sync.id, "/^.*$/", local.request)}"
  }
}
