# Tiller and a release on Terraform 0.11 or 0.12, with inline credentials. tillerman, kubectl and
# Helm 2 come from PATH.

variable "host" {
  description = "The cluster's address."
}

variable "cluster_ca_certificate" {
  description = "The certificate of the cluster's authority, as PEM text."
}

variable "client_certificate" {
  description = "An administrator's certificate, as PEM text."
}

variable "client_key" {
  description = "Its key, as PEM text."
}

variable "namespace" {
  description = "The namespace of Tiller and the release."
  default     = "tillerman-example"
}

variable "chart" {
  description = "A chart's folder, archive or URL."
  default     = "../quickstart/chart"
}

variable "greeting" {
  description = "A value for the chart."
  default     = "Hello"
}

locals {
  kubernetes = {
    host                   = "${var.host}"
    cluster_ca_certificate = "${var.cluster_ca_certificate}"
    client_certificate     = "${var.client_certificate}"
    client_key             = "${var.client_key}"
  }
}

module "tiller" {
  source = "../../modules/legacy/tiller"

  kubernetes = "${local.kubernetes}"
  namespace  = "${var.namespace}"
  rbac       = "namespaced"
}

module "web" {
  source = "../../modules/legacy/release"

  kubernetes = "${local.kubernetes}"
  name       = "web"
  namespace  = "${var.namespace}"
  chart      = "${var.chart}"

  # This makes the release after Tiller, and destroys it before.
  tiller_namespace = "${module.tiller.namespace}"

  set = {
    greeting = "${var.greeting}"
  }
}

output "revision" {
  description = "The release's newest revision."
  value       = "${module.web.revision}"
}
