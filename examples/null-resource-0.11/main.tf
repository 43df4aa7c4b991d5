# Tiller and a release without the modules, for Terraform 0.11. tillerman, kubectl and helm
# come from PATH, and the cluster from KUBECONFIG.
#
# Each thing takes three blocks: a plan, a resource that destroys it, and a resource that applies it.
# Any change to the triggers of the one that destroys uninstalls, and so does an unknown value in them.
# Give it names alone, and only names that are known at plan time.
# Its id goes to the apply and the destroy as `owner`. The plan's `change` triggers the apply, and goes with it.
#
# This Terraform reads a data source before it plans, with the old values of other resources. If the request has
# changed since, the plan is outdated, and uuid() triggers the apply instead.

terraform {
  required_version = "~> 0.11.0"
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
  tiller = {
    namespace = "${var.namespace}"
    rbac      = "namespaced"
  }

  # A query holds only strings, so a list or an object goes as JSON.
  web = {
    name             = "web"
    namespace        = "${var.namespace}"
    tiller_namespace = "${var.namespace}"
    chart            = "${var.chart}"
    set              = "${jsonencode(map("greeting", var.greeting))}"
  }
}

data "external" "tiller" {
  program = ["tillerman", "tiller", "plan"]
  query   = "${local.tiller}"
}

resource "null_resource" "tiller" {
  triggers {
    namespace = "${var.namespace}"
  }

  provisioner "local-exec" {
    when    = "destroy"
    command = "tillerman tiller destroy --from-env"

    environment {
      TILLERMAN_REQUEST = "${jsonencode(merge(self.triggers, map("owner", self.id)))}"
    }
  }
}

resource "null_resource" "tiller_apply" {
  triggers {
    change = "${jsonencode(data.external.tiller.query) == jsonencode(local.tiller) ? data.external.tiller.result["change"] : uuid()}"
    owner  = "${null_resource.tiller.id}"
  }

  provisioner "local-exec" {
    command = "tillerman tiller apply --from-env"

    environment {
      TILLERMAN_REQUEST = "${jsonencode(merge(local.tiller, self.triggers))}"
    }
  }
}

data "external" "web" {
  program = ["tillerman", "release", "plan"]
  query   = "${local.web}"
}

resource "null_resource" "web" {
  triggers {
    name             = "${local.web["name"]}"
    namespace        = "${var.namespace}"
    tiller_namespace = "${var.namespace}"
  }

  provisioner "local-exec" {
    when    = "destroy"
    command = "tillerman release destroy --from-env"

    environment {
      TILLERMAN_REQUEST = "${jsonencode(merge(self.triggers, map("owner", self.id)))}"
    }
  }

  depends_on = ["null_resource.tiller_apply"]
}

resource "null_resource" "web_apply" {
  triggers {
    change = "${jsonencode(data.external.web.query) == jsonencode(local.web) ? data.external.web.result["change"] : uuid()}"
    owner  = "${null_resource.web.id}"
  }

  provisioner "local-exec" {
    command = "tillerman release apply --from-env"

    environment {
      TILLERMAN_REQUEST = "${jsonencode(merge(local.web, self.triggers))}"
    }
  }

  # Without this, it would not wait for Tiller in an apply that leaves null_resource.web as it is.
  depends_on = ["null_resource.tiller_apply"]
}
