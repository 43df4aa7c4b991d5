variable "resource" {
  description = "The tillerman command: tiller or release."
}

variable "name" {
  description = "The release's name. A new one removes the old release."
  default     = "(not set)"
}

variable "namespace" {
  description = "The namespace. A new one removes the old release or Tiller."
}

variable "tiller_namespace" {
  description = "The namespace of the release's Tiller. A destroy has the one of the first apply."
  default     = "(not set)"
}

variable "request" {
  description = "The request's fields, as JSON."
}

variable "teardown" {
  description = "The fields that a destroy needs besides the names, as JSON."
}

variable "binary" {
  description = "The tillerman program."
}

variable "enabled" {
  description = "Whether the release or the Tiller should exist."
}

variable "after" {
  description = "Values that must be applied first."
  default     = []
}
