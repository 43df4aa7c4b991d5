# What is particular to Tiller. lifecycle.tf has the mechanism that all modules share.

locals {
  namespace = var.namespace == null ? "kube-system" : var.namespace

  # A new identity removes the old Tiller.
  identity = nonsensitive(sensitive(local.namespace))
}
