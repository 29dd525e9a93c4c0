# The stack, and the agent in one EKS cluster that has the Pod Identity add-on.

terraform {
  required_providers {
    aws = {
      source  = "hashicorp/aws"
      version = "~> 6.0"
    }
    helm = {
      source  = "hashicorp/helm"
      version = "~> 3.0"
    }
  }
}

variable "cluster" {
  description = "The EKS cluster's name."
  type        = string
}

variable "release_dir" {
  description = "The folder that holds a release's files, from scripts/release --push."
  type        = string
}

variable "bucket" {
  description = "An S3 bucket in the cluster's region, for the functions' code."
  type        = string
}

variable "permissions_boundary_arn" {
  description = "A managed policy to set as every role's permissions boundary."
  type        = string
  default     = ""
}

data "aws_eks_cluster" "this" {
  name = var.cluster
}

provider "helm" {
  kubernetes = {
    host                   = data.aws_eks_cluster.this.endpoint
    cluster_ca_certificate = base64decode(data.aws_eks_cluster.this.certificate_authority[0].data)
    # A token fetched while planning could expire before the stack is ready.
    exec = {
      api_version = "client.authentication.k8s.io/v1beta1"
      command     = "aws"
      args        = ["eks", "get-token", "--cluster-name", var.cluster, "--region", data.aws_eks_cluster.this.region]
    }
  }
}

module "rollcall" {
  source = "./.."

  release_dir              = var.release_dir
  bucket                   = var.bucket
  permissions_boundary_arn = var.permissions_boundary_arn
}

module "agent" {
  source = "../cluster"

  stack   = module.rollcall
  cluster = var.cluster
  values  = { fencing = { enabled = false } }
}

output "endpoint" {
  value = module.rollcall.endpoint
}
