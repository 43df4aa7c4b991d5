# A release on Azure AKS. The exec plugin makes a token whenever one is needed, so none is kept in the
# state and none expires between a plan and its apply. The cluster may be made in the same apply.

terraform {
  required_version = ">= 1.5"
}

variable "host" {
  description = "`azurerm_kubernetes_cluster.NAME.kube_config[0].host`"
  type        = string
}

variable "cluster_ca_certificate" {
  description = "`azurerm_kubernetes_cluster.NAME.kube_config[0].cluster_ca_certificate`"
  type        = string
}

variable "chart" {
  description = "A chart's folder, archive or URL."
  type        = string
  default     = "../quickstart/chart"
}

locals {
  kubernetes = {
    host                   = var.host
    cluster_ca_certificate = base64decode(var.cluster_ca_certificate)
    exec = {
      command = "kubelogin"
      # The id is that of AKS's own application in Entra ID, and the same for every cluster.
      args = ["get-token", "--login", "azurecli", "--server-id", "6dae42f8-4368-4678-94ff-3960e28e3630"]
    }
  }
}

module "web" {
  source = "../../modules/release"

  kubernetes = local.kubernetes

  name      = "web"
  namespace = "web"
  chart     = var.chart
}
