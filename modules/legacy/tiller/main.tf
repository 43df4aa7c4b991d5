module "tiller" {
  source = "../internal"

  resource  = "tiller"
  namespace = "${var.namespace}"
  request   = "${jsonencode(local.request)}"
  teardown  = "${jsonencode(local.teardown)}"
  binary    = "${var.binary}"
  enabled   = "${var.enabled}"
  after     = "${var.after}"
}
