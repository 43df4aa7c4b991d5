# Generated from templates/render.tf.j2 in tillerman's repository.

# nonsensitive(sensitive(x)) is x without its sensitive mark, whether it had one or not.

data "external" "template" {
  program = ["sh", "${path.module}/run.sh", nonsensitive(sensitive(var.binary)), "release", "template"]

  # tillerman's src/terraform/envelope.rs reads this.
  query = {
    module_version = "0.4.0"
    tillerman = sensitive(jsonencode({
      request = merge(local.request, { show_secrets = true })
      marked  = keys(merge(local.marked_1, local.marked_2, local.marked_3, local.marked_4))

      # Terraform 1.7 and OpenTofu 1.6 cannot tell a module what is marked.
      sees_marks = can(issensitive("")) || !can(nonsensitive(""))
    }))
  }
}
