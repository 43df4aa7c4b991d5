# Tiller and a release, each in sync after one apply. The release uses whichever Helm is on PATH:
# Helm 2 goes through this Tiller, and Helm 3 and 4 need none.

terraform {
  required_version = ">= 1.5"
}

variable "kubeconfig" {
  description = "Path of the kubeconfig. Left out: as kubectl finds it."
  type        = string
  default     = null
}

variable "binary" {
  description = "The tillerman program."
  type        = string
  default     = "tillerman"
}

variable "namespace" {
  description = "The namespace of Tiller and the release. It is created if missing, and never deleted."
  type        = string
  default     = "tillerman-quickstart"
}

module "tiller" {
  source = "../../modules/tiller"

  binary     = var.binary
  kubeconfig = var.kubeconfig

  namespace = var.namespace
  rbac      = "namespaced"
}

module "hello" {
  source = "../../modules/release"

  binary     = var.binary
  kubeconfig = var.kubeconfig

  name      = "hello"
  namespace = var.namespace
  chart     = "${path.module}/chart"
  set       = { greeting = "Hello from Terraform" }

  # This makes the release after Tiller, and destroys it before.
  tiller_namespace = module.tiller.namespace
}

output "tiller" {
  description = "The image that Tiller runs."
  value       = module.tiller.image
}

output "release" {
  description = "What is installed."
  value       = "${module.hello.chart} ${module.hello.chart_version}, revision ${module.hello.revision}, ${module.hello.status}"
}
