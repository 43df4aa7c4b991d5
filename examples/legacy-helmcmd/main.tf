# A release of terraform-provider-helmcmd as a module, on Terraform 0.11 or 0.12. It was:
#
#   provider "helmcmd" {
#     tiller_namespace  = "${var.tiller_namespace}"
#     timeout           = 120
#     chart_source_type = "filesystem"
#     chart_source      = "${path.module}/charts"
#   }
#
#   resource "helmcmd_release" "web" {
#     name          = "web"
#     namespace     = "${var.namespace}"
#     chart_name    = "web"
#     chart_version = "0.1.0"
#     overrides     = "${file("${path.module}/overrides.yaml")}"
#   }
#
# Run `terraform state rm helmcmd_release.web` before you delete that block, or the provider purges the release.

variable "namespace" {
  description = "The namespace of the release."
  default     = "tillerman-example"
}

variable "tiller_namespace" {
  description = "The namespace of its Tiller."
  default     = "kube-system"
}

module "web" {
  source = "../../modules/legacy/release"

  # The provider's arguments.
  tiller_namespace  = "${var.tiller_namespace}"
  timeout           = 120
  chart_source_type = "filesystem"
  chart_source      = "${path.module}/charts"

  # The resource's arguments.
  name          = "web"
  namespace     = "${var.namespace}"
  chart_name    = "web"
  chart_version = "0.1.0"
  overrides     = "${file("${path.module}/overrides.yaml")}"
}
