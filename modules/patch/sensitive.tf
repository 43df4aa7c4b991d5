# Generated from templates/sensitive.tf.j2 in tillerman's repository.

# Finds what Terraform marks sensitive in the request, so that tillerman hides it too.
#
# try(issensitive(x), can(nonsensitive(x))) says whether x itself is marked: Terraform 1.5 has no issensitive,
# but its nonsensitive fails on a value without a mark. With jsonencode(x), it says whether anything in x is marked.
#
# HCL has no recursion, so there is a local for each depth. It maps a JSON pointer to each value that holds a mark,
# and the next one looks inside those that are not marked as a whole.

locals {
  marked_1 = {
    for key, value in local.request : "/${key}" => value
    if try(issensitive(jsonencode(value)), can(nonsensitive(jsonencode(value))))
  }

  marked_2 = merge([
    for pointer, parent in local.marked_1 : {
      for key, value in parent : "${pointer}/${replace(replace(key, "~", "~0"), "/", "~1")}" => value
      if try(issensitive(jsonencode(value)), can(nonsensitive(jsonencode(value))))
    } if !try(issensitive(parent), can(nonsensitive(parent)))
  ]...)

  marked_3 = merge([
    for pointer, parent in local.marked_2 : {
      for key, value in parent : "${pointer}/${replace(replace(key, "~", "~0"), "/", "~1")}" => value
      if try(issensitive(jsonencode(value)), can(nonsensitive(jsonencode(value))))
    } if !try(issensitive(parent), can(nonsensitive(parent)))
  ]...)

  marked_4 = merge([
    for pointer, parent in local.marked_3 : {
      for key, value in parent : "${pointer}/${replace(replace(key, "~", "~0"), "/", "~1")}" => value
      if try(issensitive(jsonencode(value)), can(nonsensitive(jsonencode(value))))
    } if !try(issensitive(parent), can(nonsensitive(parent)))
  ]...)
}
