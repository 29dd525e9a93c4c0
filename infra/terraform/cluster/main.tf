# The agent in one EKS cluster that has the Pod Identity add-on. It does what `rollcall connect` and Helm do.

terraform {
  required_version = ">= 1.6"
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

variable "stack" {
  description = "The stack's module."
  type        = object({ stack_outputs = map(string), chart = string })
}

variable "cluster" {
  description = "The EKS cluster's name. The helm provider must point at it."
  type        = string
}

variable "values" {
  description = "More values for the chart."
  type        = any
  default     = {}
}

locals {
  outputs = var.stack.stack_outputs
}

data "aws_eks_cluster" "this" {
  name = var.cluster
}

resource "aws_eks_pod_identity_association" "agent" {
  cluster_name    = var.cluster
  namespace       = local.outputs["AgentNamespace"]
  service_account = local.outputs["AgentServiceAccount"]
  role_arn        = local.outputs["AgentRoleArn"]
}

resource "helm_release" "agent" {
  name             = "rollcall"
  namespace        = aws_eks_pod_identity_association.agent.namespace
  create_namespace = true
  chart            = var.stack.chart

  values = [
    yamlencode({
      endpoint       = local.outputs["Endpoint"]
      cluster        = var.cluster
      serviceAccount = { name = local.outputs["AgentServiceAccount"] }
      podIdentity    = { enabled = true, namespace = local.outputs["AgentNamespace"], region = data.aws_eks_cluster.this.region }
      ipv6           = contains(data.aws_eks_cluster.this.kubernetes_network_config[*].ip_family, "ipv6")
    }),
    yamlencode(var.values),
  ]
}
