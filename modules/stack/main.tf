locals {
  namespace = var.namespace == null ? "default" : var.namespace
}

module "stack" {
  source = "../internal"

  resource = "stack"
  identity = "${local.namespace}/${var.name}"
  request  = local.request
  binary   = var.binary
  enabled  = var.enabled
}
