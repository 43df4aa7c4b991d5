module "tiller" {
  source    = "../../modules/tiller"
  count     = 1
  namespace = local.namespace
  rbac      = "namespaced"
}

module "counted" {
  source       = "../../modules/release"
  count        = 1
  kube_context = sensitive("test")
  name         = "counted"
  namespace    = local.namespace
  chart        = local.chart
}

module "keyed" {
  source    = "../../modules/release"
  for_each  = toset(["keyed"])
  name      = each.key
  namespace = local.namespace
  chart     = local.chart
}

module "stack" {
  source    = "../../modules/stack"
  for_each  = toset(["all"])
  name      = each.key
  namespace = local.namespace
  defaults  = { chart = local.chart, no_hooks = true }
  releases  = { member = {} }
}
