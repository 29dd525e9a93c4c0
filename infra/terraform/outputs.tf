locals {
  outputs = aws_cloudformation_stack.this.outputs
  version = regex("Version (\\S+)\\.$", yamldecode(local.template).Description)[0]
  policies = {
    for name in ["controller-read", "controller-mark", "agent-policy", "observer-policy", "operator-policy", "proxy-policy", "repair-policy"] :
    name => replace(file("${path.module}/../${name}.json"), "API_ARN", local.outputs["ApiArn"])
  }
}

output "endpoint" {
  description = "The API's URL."
  value       = local.outputs["Endpoint"]
}

output "api_arn" {
  description = "The start of each route's ARN."
  value       = local.outputs["ApiArn"]
}

output "stack_outputs" {
  description = "Every output of the stack, by name."
  value       = local.outputs
}

output "release_version" {
  description = "The release's version, which is also its chart's and its image's."
  value       = local.version
}

output "chart" {
  description = "The release's chart."
  value       = "${var.release_dir}/rollcall-${local.version}.tgz"
}

output "read_policy" {
  description = "The IAM policy of a controller that only reads, as JSON."
  value       = local.policies["controller-read"]
}

output "mark_policies" {
  description = "For each cluster, the IAM policy of a controller that also marks, as JSON."
  value       = { for name in var.clusters : name => replace(local.policies["controller-mark"], "CLUSTER_NAME", name) }
}

output "agent_policies" {
  description = "For each cluster, the agent's IAM policy, as JSON."
  value       = { for name in var.clusters : name => replace(local.policies["agent-policy"], "CLUSTER_NAME", name) }
}

output "observer_policies" {
  description = "For each cluster, the IAM policy of an agent that only observes, as JSON."
  value       = { for name in var.clusters : name => replace(local.policies["observer-policy"], "CLUSTER_NAME", name) }
}

output "repair_policies" {
  description = "For each of repair_clusters, the IAM policy to add to the agent's role, as JSON."
  value       = { for name in var.repair_clusters : name => replace(local.policies["repair-policy"], "CLUSTER_NAME", name) }
}

output "operator_policies" {
  description = "For each cluster, the IAM policy that lets a reader also pause, rehearse and read console output, as JSON."
  value       = { for name in var.clusters : name => replace(local.policies["operator-policy"], "CLUSTER_NAME", name) }
}

output "proxy_policy" {
  description = "The IAM policy to add to Karpenter's role for the proxy, as JSON."
  value       = local.policies["proxy-policy"]
}
