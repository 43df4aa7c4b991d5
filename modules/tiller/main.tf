locals {
  namespace = var.namespace == null ? "kube-system" : var.namespace
}

module "tiller" {
  source = "../internal"

  resource = "tiller"
  identity = local.namespace
  request  = local.request
  binary   = var.binary
  enabled  = var.enabled
  after    = var.after
}
