locals {
  namespace = var.namespace == null ? "default" : var.namespace
}

module "release" {
  source = "../internal"

  resource = "release"
  identity = "${local.namespace}/${var.name}"
  request  = local.request
  sections = { "the release" = local.request }
  binary   = var.binary
  enabled  = var.enabled
  after    = var.after
}
