# A release on Google GKE. The exec plugin makes a token whenever one is needed, so none is kept in the
# state and none expires between a plan and its apply. The cluster may be made in the same apply.

terraform {
  required_version = ">= 1.5"
}

variable "endpoint" {
  description = "`google_container_cluster.NAME.endpoint`"
  type        = string
}

variable "cluster_ca_certificate" {
  description = "`google_container_cluster.NAME.master_auth[0].cluster_ca_certificate`"
  type        = string
}

variable "chart" {
  description = "A chart's folder, archive or URL."
  type        = string
  default     = "../quickstart/chart"
}

locals {
  kubernetes = {
    host                   = var.endpoint
    cluster_ca_certificate = base64decode(var.cluster_ca_certificate)
    exec = {
      command = "gke-gcloud-auth-plugin"
      args    = ["--use_application_default_credentials"]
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
