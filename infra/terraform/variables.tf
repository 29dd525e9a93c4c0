variable "release_dir" {
  description = "The folder that holds a release's template.yaml and zips."
  type        = string

  validation {
    condition     = fileexists("${var.release_dir}/template.yaml") && fileexists("${var.release_dir}/rollcall-query.zip")
    error_message = "release_dir must hold a release's template.yaml and zips, as scripts/release writes them to dist."
  }
}

variable "bucket" {
  description = "An S3 bucket in the stack's region, to which the zips are uploaded."
  type        = string
}

variable "name" {
  description = "The stack's name."
  type        = string
  default     = "rollcall"
}

variable "clusters" {
  description = "The clusters for which to output policies."
  type        = set(string)
  default     = []

  validation {
    condition     = alltrue([for name in var.clusters : can(regex("^[0-9A-Za-z][0-9A-Za-z._-]*$", name))])
    error_message = "A cluster's name may hold only letters, digits, dots, hyphens and underscores."
  }
}

variable "repair_clusters" {
  description = "The clusters whose hung instances the stack may terminate or reboot. With none, it is read-only."
  type        = set(string)
  default     = []

  validation {
    condition     = alltrue([for name in var.repair_clusters : can(regex("^[0-9A-Za-z][0-9A-Za-z._-]*$", name))])
    error_message = "A cluster's name may hold only letters, digits, dots, hyphens and underscores."
  }
}

variable "vpc_endpoint_ids" {
  description = "The execute-api VPC endpoints that may call the API. Naming any makes it private."
  type        = list(string)
  default     = []
}

variable "kms_key_arn" {
  description = "A customer managed key for the table, the queues and the logs."
  type        = string
  default     = ""
}

variable "permissions_boundary_arn" {
  description = "A managed policy to set as every role's permissions boundary."
  type        = string
  default     = ""
}

variable "parameters" {
  description = "Any other parameters of the template, by name."
  type        = map(string)
  default     = {}
}

variable "tags" {
  description = "Tags for the stack, which passes them to its resources."
  type        = map(string)
  default     = {}
}
