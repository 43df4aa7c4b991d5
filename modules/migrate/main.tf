locals {
  tiller_namespace = var.tiller_namespace == null ? "kube-system" : var.tiller_namespace
}

module "migrate" {
  source = "../internal"

  resource = "migrate"
  identity = local.tiller_namespace
  request  = local.request
  binary   = var.binary
  enabled  = var.enabled
  after    = var.after
}
