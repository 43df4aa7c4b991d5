# The usual `null_resource` and `kubectl` hacks, each as a module. docs/guides/kubectl-hacks.md has the commands that
# these replace. The names are those of an EKS cluster.

terraform {
  required_version = ">= 1.5"
}

variable "namespace" {
  description = "The namespace of the objects."
  type        = string
  default     = "kube-system"
}

variable "storage_class" {
  description = "The StorageClass that is to stop being the default."
  type        = string
  default     = "gp2"
}

variable "group" {
  description = "The API group of the example's own kind."
  type        = string
  default     = "example.com"
}

variable "settings" {
  description = "An input whose change restarts CoreDNS."
  type        = string
  default     = "first"
}

module "not_the_default_class" {
  source = "../../modules/patch"

  kind  = "StorageClass"
  name  = var.storage_class
  patch = { metadata = { annotations = { "storageclass.kubernetes.io/is-default-class" = "false" } } }
}

module "coredns_on_fargate" {
  source = "../../modules/patch"

  kind      = "Deployment"
  name      = "coredns"
  namespace = var.namespace
  patch     = [{ op = "remove", path = "/spec/template/metadata/annotations/eks.amazonaws.com~1compute-type" }]
}

module "prefix_delegation" {
  source = "../../modules/patch"

  kind      = "DaemonSet"
  name      = "aws-node"
  namespace = var.namespace
  patch     = <<-YAML
    spec:
      template:
        spec:
          containers:
            - name: aws-node
              env: [{ name: ENABLE_PREFIX_DELEGATION, value: "true" }]
  YAML
}

module "windows_addresses" {
  source = "../../modules/patch"

  kind      = "ConfigMap"
  name      = "amazon-vpc-cni"
  namespace = var.namespace
  patch     = { data = { enable-windows-ipam = "true" } }
}

module "pull_secret" {
  source = "../../modules/patch"

  kind      = "ServiceAccount"
  name      = "default"
  namespace = var.namespace
  patch     = [{ op = "add", path = "/imagePullSecrets/-", value = { name = "registry" } }]
}

module "node_port" {
  source = "../../modules/patch"

  kind      = "Service"
  name      = "metrics-server"
  namespace = var.namespace
  patch     = { spec = { type = "NodePort" } }
}

module "restart_coredns" {
  source = "../../modules/patch"

  kind      = "Deployment"
  name      = "coredns"
  namespace = var.namespace
  patch     = { spec = { template = { metadata = { annotations = { settings = sha256(var.settings) } } } } }
  wait_for  = [{ kind = "Deployment", name = "coredns", condition = "Available" }]
}

module "greetings" {
  source = "../../modules/release"

  name      = "greetings"
  namespace = var.namespace
  manifests = [
    templatefile("${path.module}/crd.yaml", { group = var.group }),
    { apiVersion = "${var.group}/v1", kind = "Greeting", metadata = { name = "hello" }, spec = { text = "Hello, {{ name }}" } },
  ]
  wait_for = [{ kind = "CustomResourceDefinition", name = "greetings.${var.group}", condition = "Established" }]
}
