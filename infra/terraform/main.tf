# Deploys a release's own template, so the stack is the same as one that SAM deploys.

terraform {
  required_version = ">= 1.6"
  required_providers {
    aws = {
      source  = "hashicorp/aws"
      version = "~> 6.0"
    }
  }
}

locals {
  template = file("${var.release_dir}/template.yaml")
  zips     = { for name in flatten(regexall("CodeUri: (\\S+)", local.template)) : name => "${var.release_dir}/${name}" }

  # CloudFormation updates a function only when its code moves, so the folder is named after the code.
  folder = "${var.name}/${sha256(join("", [for zip in local.zips : filesha256(zip)]))}"
}

resource "aws_s3_object" "code" {
  for_each = local.zips

  bucket = var.bucket
  key    = "${local.folder}/${each.key}"
  source = each.value

  # A failed update rolls back to the old zips.
  lifecycle {
    create_before_destroy = true
    ignore_changes        = [source]
  }
}

# It is larger than CloudFormation takes inline.
resource "aws_s3_object" "template" {
  bucket  = var.bucket
  key     = "${local.folder}/${sha256(local.template)}.yaml"
  content = replace(local.template, "CodeUri: ", "CodeUri: s3://${var.bucket}/${local.folder}/")

  lifecycle {
    create_before_destroy = true
  }
}

data "aws_region" "this" {}

data "aws_partition" "this" {}

resource "aws_cloudformation_stack" "this" {
  name         = var.name
  template_url = "https://s3.${data.aws_region.this.region}.${data.aws_partition.this.dns_suffix}/${var.bucket}/${aws_s3_object.template.key}"
  capabilities = ["CAPABILITY_IAM", "CAPABILITY_AUTO_EXPAND"]
  tags         = var.tags

  parameters = merge({
    VpcEndpointIds         = join(",", var.vpc_endpoint_ids)
    KmsKeyArn              = var.kms_key_arn
    PermissionsBoundaryArn = var.permissions_boundary_arn
    RepairClusters         = join(",", sort(var.repair_clusters))
  }, var.parameters)

  depends_on = [aws_s3_object.code]
}
