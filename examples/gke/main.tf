# A cluster on Google GKE, Tiller and a release, in one apply. The exec plugin makes a token whenever
# one is needed, so none is kept in the state and none expires between a plan and its apply.
#
# The release uses whichever Helm is on PATH. With Helm 3 or 4, leave Tiller out.

terraform {
  required_version = ">= 1.5"

  required_providers {
    google = { source = "hashicorp/google", version = ">= 6.0" }
  }
}

variable "project" {
  description = "The Google Cloud project."
  type        = string
}

variable "location" {
  description = "The cluster's zone or region."
  type        = string
}

variable "chart" {
  description = "A chart's folder, archive or URL."
  type        = string
  default     = "../quickstart/chart"
}

resource "google_container_cluster" "main" {
  project            = var.project
  location           = var.location
  name               = "tillerman-example"
  initial_node_count = 1

  deletion_protection = false
}

locals {
  kubernetes = {
    host                   = google_container_cluster.main.endpoint
    cluster_ca_certificate = base64decode(google_container_cluster.main.master_auth[0].cluster_ca_certificate)
    exec = {
      command = "gke-gcloud-auth-plugin"
      args    = ["--use_application_default_credentials"]
    }
  }
}

module "tiller" {
  source = "../../modules/tiller"

  kubernetes = local.kubernetes

  namespace  = "tiller"
  rbac       = "namespaced"
  namespaces = ["web"]
}

module "web" {
  source = "../../modules/release"

  kubernetes = local.kubernetes

  name             = "web"
  namespace        = "web"
  chart            = var.chart
  tiller_namespace = module.tiller.namespace
}
