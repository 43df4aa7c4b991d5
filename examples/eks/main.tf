# A release on Amazon EKS. The exec plugin makes a token whenever one is needed, so none is kept in the
# state and none expires between a plan and its apply. The cluster may be made in the same apply.

terraform {
  required_version = ">= 1.5"
}

variable "cluster_name" {
  description = "`aws_eks_cluster.NAME.name`"
  type        = string
}

variable "endpoint" {
  description = "`aws_eks_cluster.NAME.endpoint`"
  type        = string
}

variable "certificate_authority" {
  description = "`aws_eks_cluster.NAME.certificate_authority[0].data`"
  type        = string
}

variable "region" {
  description = "The cluster's region."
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
    cluster_ca_certificate = base64decode(var.certificate_authority)
    exec = {
      command = "aws"
      args    = ["eks", "get-token", "--cluster-name", var.cluster_name, "--region", var.region, "--output", "json"]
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
