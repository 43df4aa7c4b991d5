# A Tiller that works in one namespace, demands a client certificate, and can be reached by one group.
# The release uses whichever Helm is on PATH, and the cluster comes from KUBECONFIG.
#
# The private keys are in Terraform's state, so keep that as safe as the cluster's own credentials.

terraform {
  required_version = ">= 1.5"

  required_providers {
    tls = { source = "hashicorp/tls", version = ">= 4.0" }
  }
}

variable "namespace" {
  description = "The release's namespace. Tiller gets one of its own beside it."
  type        = string
  default     = "tillerman-example"
}

variable "group" {
  description = "The group whose members may reach Tiller."
  type        = string
  default     = "deployers"
}

locals {
  year = 365 * 24

  # A port-forward ends at 127.0.0.1, so that is the address which Helm expects in Tiller's certificate.
  parties = {
    tiller = { use = "server_auth", addresses = ["127.0.0.1"] }
    helm   = { use = "client_auth", addresses = [] }
  }
}

resource "tls_private_key" "ca" {
  algorithm   = "ECDSA"
  ecdsa_curve = "P256"
}

resource "tls_self_signed_cert" "ca" {
  private_key_pem       = tls_private_key.ca.private_key_pem
  is_ca_certificate     = true
  allowed_uses          = ["cert_signing"]
  validity_period_hours = 10 * local.year

  subject {
    common_name = "tiller-ca"
  }
}

resource "tls_private_key" "party" {
  for_each = local.parties

  algorithm   = "ECDSA"
  ecdsa_curve = "P256"
}

resource "tls_cert_request" "party" {
  for_each = local.parties

  private_key_pem = tls_private_key.party[each.key].private_key_pem
  ip_addresses    = each.value.addresses

  subject {
    common_name = each.key
  }
}

# An apply in a certificate's last 30 days renews it, and restarts Tiller.
resource "tls_locally_signed_cert" "party" {
  for_each = local.parties

  cert_request_pem      = tls_cert_request.party[each.key].cert_request_pem
  ca_private_key_pem    = tls_private_key.ca.private_key_pem
  ca_cert_pem           = tls_self_signed_cert.ca.cert_pem
  allowed_uses          = ["digital_signature", each.value.use]
  validity_period_hours = local.year
  early_renewal_hours   = 30 * 24
}

locals {
  tls = {
    for name in keys(local.parties) : name => {
      ca_certificate = tls_self_signed_cert.ca.cert_pem
      certificate    = tls_locally_signed_cert.party[name].cert_pem
      key            = tls_private_key.party[name].private_key_pem
    }
  }
}

module "tiller" {
  source = "../../modules/tiller"

  namespace  = "${var.namespace}-tiller"
  rbac       = "namespaced"
  namespaces = [var.namespace]
  tls        = local.tls.tiller
  users      = [{ kind = "Group", name = var.group }]
}

module "web" {
  source = "../../modules/release"

  name      = "web"
  namespace = var.namespace
  chart     = "${path.module}/../quickstart/chart"

  tiller_namespace = module.tiller.namespace
  tiller_tls       = local.tls.helm
}

output "client_tls" {
  description = "What a member of the group gives as `tiller_tls`."
  value       = local.tls.helm
  sensitive   = true
}
