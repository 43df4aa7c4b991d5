module "release" {
  source = "../internal"

  resource         = "release"
  name             = "${var.name}"
  namespace        = "${var.namespace}"
  tiller_namespace = "${var.tiller_namespace}"
  request          = "${jsonencode(local.request)}"
  teardown         = "${jsonencode(local.teardown)}"
  binary           = "${var.binary}"
  enabled          = "${var.enabled}"
  after            = "${var.after}"
}
