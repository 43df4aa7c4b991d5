# What is particular to a migration. lifecycle.tf has the mechanism that all modules share.

locals {
  tiller_namespace = var.tiller_namespace == null ? "kube-system" : var.tiller_namespace
  identity         = nonsensitive(sensitive(local.tiller_namespace))
}
