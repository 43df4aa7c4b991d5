module "tiller" {
  source    = "../../modules/tiller"
  namespace = local.namespace
  rbac      = "namespaced"
}

module "web" {
  source           = "../../modules/release"
  kube_context     = sensitive("test")
  name             = "web"
  namespace        = local.namespace
  tiller_namespace = module.tiller.namespace
  chart            = local.chart
  timeout          = "2m"
}

module "stack" {
  source    = "../../modules/stack"
  name      = "all"
  namespace = local.namespace
  defaults  = { chart = local.chart, no_hooks = true }
  releases  = { member = {} }
}
