# Tells this module block from any other that declares the same release. Unlike the owner's id, it is known at
# the first plan.

locals {
  # Through a local, so that the plan does not wait for the resource to be created. A plan that only refreshes
  # creates nothing, and then goes without.
  origin = try(terraform_data.origin[0].input, null)
}

# A data source is read once, so a saved plan can be applied in another folder.
data "external" "here" {
  count = contains(["release", "stack"], var.resource) ? 1 : 0

  program = ["cat"]

  query = {
    place = "workspace ${terraform.workspace} in ${abspath(path.root)}"
    since = "${plantimestamp()} ${local.given.identity}"
  }
}

# Destroying it does nothing.
resource "terraform_data" "origin" {
  count = contains(["release", "stack"], var.resource) ? 1 : 0

  input = { place = data.external.here[0].result.place, since = data.external.here[0].result.since }

  lifecycle {
    ignore_changes = [input]
  }
}
