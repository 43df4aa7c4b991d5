# Each way to name a chart that renovate.json5 finds. The addresses are placeholders, so this is not for applying.

terraform {
  required_version = ">= 1.5"
}

module "web" {
  source = "../../modules/release"

  name          = "web"
  repository    = "https://charts.example.com"
  chart         = "web"
  chart_version = "1.4.2"
}

module "api" {
  source = "../../modules/release"

  name = "api"
  # chart_version = "1.9.0"
  chart_version = "2.0.1"
  values        = [yamlencode({ image = { repository = "example/api", tag = "2.0.1" } })]
  chart         = "oci://example.com/charts/api"
}

module "platform" {
  source = "../../modules/stack"

  name     = "platform"
  defaults = { repository = "https://charts.example.com/platform" }

  releases = {
    ingress = { chart = "ingress", chart_version = "4.13.2" }
    metrics = {
      values        = [yamlencode({ image = { repository = "example/metrics" } })]
      chart         = "metrics"
      repository    = "oci://example.com/charts"
      chart_version = "^3.13"
    }

    # Renovate leaves these two alone: one chart is local, and the other's repository is not written out.
    local    = { chart = "../quickstart/chart", chart_version = "0.1.0" }
    mirrored = { chart = "cache", chart_version = "1.0.0", repository = var.mirror }
  }
}

module "workers" {
  source = "../../modules/stack"

  name     = "workers"
  defaults = { repository = "oci://example.com/charts", chart = "worker" }

  releases = {
    stable = { chart_version = "1.0.0" }
    canary = { chart_version = "1.1.0" }
  }
}

variable "mirror" {
  description = "A chart repository."
  type        = string
  default     = "https://mirror.example.com"
}
