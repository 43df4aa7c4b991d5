locals {
  namespace = var.namespace == null ? "default" : var.namespace
  outputs   = jsondecode(base64decode(lookup(module.release.result, "outputs", base64encode("{}"))))
}

module "release" {
  source = "../internal"

  resource = "release"
  identity = "${local.namespace}/${var.name}"
  request  = local.request
  binary   = var.binary
  enabled  = var.enabled
  after    = var.after
}
