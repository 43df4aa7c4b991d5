variable "resource" {
  description = "The tillerman command: tiller, release, stack or migrate."
  type        = string
}

variable "identity" {
  description = "Names the thing. A new identity removes the old thing; nothing else does."
  type        = string
}

variable "request" {
  description = "The request's fields. Null ones are left out."
  type        = any
}

variable "sections" {
  description = "The fields of a release, or of a stack's defaults and of each member. Only a member's name has no space."
  type        = any
  default     = {}
}

variable "binary" {
  description = "The tillerman program."
  type        = string
}

variable "enabled" {
  description = "Whether the thing should exist."
  type        = bool
}

variable "after" {
  description = "What the apply waits for."
  type        = any
}
