# Several releases, planned in one call. Take a member out of the map to uninstall it.

terraform {
  required_version = ">= 1.5"
}

variable "namespace" {
  description = "The namespace of the stack, and of members that name no other."
  type        = string
  default     = "tillerman-stack"
}

variable "chart" {
  description = "A chart's folder."
  type        = string
  default     = "../quickstart/chart"
}

module "shop" {
  source = "../../modules/stack"

  name      = "shop"
  namespace = var.namespace
  defaults  = { chart = var.chart, atomic = true }

  releases = {
    catalogue = {}
    basket    = { set = { replicas = 2 } }
    front = {
      values = [yamlencode({ greeting = "Welcome" })]
      needs  = ["catalogue", "basket"]
    }
  }
}

output "revisions" {
  description = "Each member's revision."
  value       = { for name, release in module.shop.releases : name => release.revision }
}
