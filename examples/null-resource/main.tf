# Tiller and a release without the modules. tillerman, kubectl and helm come from PATH, and the
# cluster from KUBECONFIG.
#
# Each thing takes three blocks: a plan, a resource that destroys it, and a resource that applies it.
# Any change to the triggers of the one that destroys uninstalls, and so does an unknown value in them.
# Give it names alone, and only names that are known at plan time.
# Its id goes to the apply and the destroy as `owner`. The plan's `change` triggers the apply, and goes with it.

terraform {
  required_version = ">= 1.0"

  required_providers {
    external = { source = "hashicorp/external", version = ">= 2.2" }
    null     = { source = "hashicorp/null", version = ">= 3.0" }
  }
}

variable "namespace" {
  description = "The namespace of Tiller and the release."
  type        = string
  default     = "tillerman-example"
}

variable "chart" {
  description = "A chart's folder, archive or URL."
  type        = string
  default     = "../quickstart/chart"
}

variable "greeting" {
  description = "A value for the chart."
  type        = string
  default     = "Hello"
}

locals {
  tiller = { namespace = var.namespace, rbac = "namespaced" }

  # A query holds only strings, so a list or an object goes as JSON.
  web = {
    name             = "web"
    namespace        = var.namespace
    tiller_namespace = var.namespace
    chart            = var.chart
    set              = jsonencode({ greeting = var.greeting })
  }
}

data "external" "tiller" {
  program = ["tillerman", "tiller", "plan"]
  query   = local.tiller
}

resource "null_resource" "tiller" {
  triggers = { namespace = var.namespace }

  provisioner "local-exec" {
    when        = destroy
    command     = "tillerman tiller destroy --from-env"
    environment = { TILLERMAN_REQUEST = jsonencode(merge(self.triggers, { owner = self.id })) }
  }
}

resource "null_resource" "tiller_apply" {
  triggers = { change = data.external.tiller.result.change, owner = null_resource.tiller.id }

  provisioner "local-exec" {
    command     = "tillerman tiller apply --from-env"
    environment = { TILLERMAN_REQUEST = jsonencode(merge(local.tiller, self.triggers)) }
  }
}

data "external" "web" {
  program = ["tillerman", "release", "plan"]
  query   = local.web
}

resource "null_resource" "web" {
  triggers = { name = local.web.name, namespace = var.namespace, tiller_namespace = var.namespace }

  provisioner "local-exec" {
    when        = destroy
    command     = "tillerman release destroy --from-env"
    environment = { TILLERMAN_REQUEST = jsonencode(merge(self.triggers, { owner = self.id })) }
  }

  depends_on = [null_resource.tiller_apply]
}

resource "null_resource" "web_apply" {
  triggers = { change = data.external.web.result.change, owner = null_resource.web.id }

  provisioner "local-exec" {
    command     = "tillerman release apply --from-env"
    environment = { TILLERMAN_REQUEST = jsonencode(merge(local.web, self.triggers)) }
  }
}

data "external" "web_status" {
  program = ["tillerman", "release", "status"]
  query   = null_resource.web.triggers

  depends_on = [null_resource.web_apply]
}

output "revision" {
  description = "The release's newest revision."
  value       = data.external.web_status.result.revision
}
