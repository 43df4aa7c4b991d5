# The whole road off Tiller. Apply it once for each `stage`, in order; docs/guides/migrate.md walks through it.
# The release is never uninstalled, and its pods never restart.

terraform {
  required_version = ">= 1.5"
}

variable "stage" {
  description = "How far along the road: helm2, migrated, cleaned or done."
  type        = string
  default     = "helm2"

  validation {
    condition     = contains(["helm2", "migrated", "cleaned", "done"], var.stage)
    error_message = "The stage must be helm2, migrated, cleaned or done."
  }
}

variable "old_helm" {
  description = "The Helm 2 program."
  type        = string
  default     = "helm2"
}

variable "new_helm" {
  description = "The Helm 3 or Helm 4 program."
  type        = string
  default     = "helm"
}

variable "kubeconfig" {
  description = "Path of the kubeconfig. Left out: as kubectl finds it."
  type        = string
  default     = null
}

variable "tiller_namespace" {
  description = "Tiller's namespace."
  type        = string
  default     = "tillerman-tiller"
}

variable "tiller_host" {
  description = "Tiller's address. Left out: Helm 2 forwards a port to it."
  type        = string
  default     = null
}

variable "namespace" {
  description = "The release's namespace."
  type        = string
  default     = "tillerman-shop"
}

variable "sale" {
  description = "A value to change, to see an upgrade on the new Helm."
  type        = bool
  default     = true
}

locals {
  on_helm2 = var.stage == "helm2"
}

module "tiller" {
  source = "../../modules/tiller"

  kubeconfig = var.kubeconfig
  namespace  = var.tiller_namespace
  enabled    = var.stage != "done"
}

module "migrate" {
  source = "../../modules/migrate"

  kubeconfig       = var.kubeconfig
  tiller_namespace = var.tiller_namespace
  backup           = "${path.root}/helm2-backup.json"
  cleanup          = contains(["cleaned", "done"], var.stage)
  enabled          = !local.on_helm2
}

module "shop" {
  source = "../../modules/release"

  kubeconfig = var.kubeconfig

  name      = "shop"
  namespace = var.namespace
  chart     = "${path.module}/chart"
  set       = { sale = var.sale }

  helm             = local.on_helm2 ? var.old_helm : var.new_helm
  tiller_namespace = module.tiller.namespace
  tiller_host      = local.on_helm2 ? var.tiller_host : null

  # Without this, the release is planned before it is migrated, and the new Helm refuses it.
  depends_on = [module.migrate]
}

output "release" {
  description = "What is installed."
  value       = "revision ${module.shop.revision}, ${module.shop.status}"
}
