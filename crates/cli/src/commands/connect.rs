//! `connect`: giving a cluster's agent the stack's role, and printing the chart's values.
//!
//! Its output is piped to Helm, so it prints nothing until all has succeeded.

use anyhow::{Context, Result, anyhow, bail, ensure};
use aws_sdk_eks::{
    Client as Eks,
    error::ProvideErrorMetadata,
    types::{Cluster, IpFamily},
};
use rollcall_agent::shell::Census;
use rollcall_client::Url;
use serde_json::json;

use super::Format;
use crate::{output, target::Target};

const DEFAULT_STACK: &str = "rollcall";
const ADD_ON: &str = "eks-pod-identity-agent";

/// The agent's service account, and the role that it is to have.
struct Identity<'a> {
    namespace: &'a str,
    account: &'a str,
    role: &'a str,
}

pub(super) async fn run(mut target: Target, name: &str, format: Format) -> Result<()> {
    let stack = target.stack.get_or_insert_with(|| DEFAULT_STACK.to_owned()).clone();
    let deployment = target.connect().await?.1.context("a stack was named")?;
    let output_of = |key: &str| {
        deployment
            .outputs
            .get(key)
            .with_context(|| format!("the stack {stack:?} has no {key} output; upgrade it first"))
    };
    let identity = Identity {
        role: output_of("AgentRoleArn")?,
        namespace: output_of("AgentNamespace")?,
        account: output_of("AgentServiceAccount")?,
    };
    let (eks, region) = (Eks::new(&deployment.aws), deployment.aws.region().map_or("", AsRef::as_ref));
    let (cluster, census) = (Box::pin(describe(&eks, name, region)).await?, Census::connect().await?);
    let server = |url: &str| Url::parse(url).ok().map(|url| url.origin());
    ensure!(
        server(&census.server) == cluster.endpoint().and_then(server),
        "the kubeconfig points at {}, which is not the cluster {name:?}; run `aws eks update-kubeconfig --name {name}`",
        census.server
    );
    ensure!(
        Box::pin(has_pod_identity(&eks, &cluster, &census)).await?,
        "the cluster {name:?} lacks the Pod Identity add-on; run `aws eks create-addon --cluster-name {name} --addon-name {ADD_ON}`"
    );
    Box::pin(associate(&eks, name, &identity)).await?;

    let mut values = json!({
        "endpoint": output_of("Endpoint")?,
        "cluster": name,
        "serviceAccount": {"name": identity.account},
        "podIdentity": {"enabled": true, "namespace": identity.namespace, "region": region},
    });
    if cluster.kubernetes_network_config().and_then(|network| network.ip_family()) == Some(&IpFamily::Ipv6) {
        values["ipv6"] = true.into();
    }
    if format == Format::Json {
        output::json(&values)
    } else {
        output::line(serde_saphyr::to_string(&values)?.trim_end())
    }
}

async fn describe(eks: &Eks, name: &str, region: &str) -> Result<Cluster> {
    match eks.describe_cluster().name(name).send().await {
        Err(error) if error.code() == Some("ResourceNotFoundException") => {
            let known = eks.list_clusters().send().await.ok().and_then(|reply| reply.clusters).unwrap_or_default();
            let known = if known.is_empty() { String::new() } else { format!(", which has {}", known.join(", ")) };
            bail!("there is no EKS cluster {name:?} in {region}{known}; check the name, --region and --profile")
        }
        reply => reply.context("cannot call eks:DescribeCluster")?.cluster.context("EKS described no cluster"),
    }
}

/// Auto Mode has it built in, and it can be installed without EKS's knowledge.
async fn has_pod_identity(eks: &Eks, cluster: &Cluster, census: &Census) -> Result<bool> {
    if cluster.compute_config().and_then(aws_sdk_eks::types::ComputeConfigResponse::enabled) == Some(true) {
        return Ok(true);
    }
    match eks.describe_addon().set_cluster_name(cluster.name.clone()).addon_name(ADD_ON).send().await {
        Err(error) if error.code() == Some("ResourceNotFoundException") => census.has_daemon_set(ADD_ON).await,
        reply => reply.map(|_| true).context("cannot call eks:DescribeAddon"),
    }
}

async fn associate(eks: &Eks, cluster: &str, &Identity { namespace, account, role }: &Identity<'_>) -> Result<()> {
    let listing =
        eks.list_pod_identity_associations().cluster_name(cluster).namespace(namespace).service_account(account);
    let listed = listing.send().await.context("cannot call eks:ListPodIdentityAssociations")?;
    let Some(id) = listed.associations().first().and_then(|found| found.association_id()) else {
        let creation = eks.create_pod_identity_association().cluster_name(cluster).namespace(namespace);
        let created = creation.service_account(account).role_arn(role).send().await;
        return created
            .map(drop)
            .context("cannot call eks:CreatePodIdentityAssociation, which also needs iam:PassRole");
    };
    let described = eks.describe_pod_identity_association().cluster_name(cluster).association_id(id).send().await;
    let described = described.context("cannot call eks:DescribePodIdentityAssociation")?;
    let other = described.association().map(|found| found.role_arn().unwrap_or_default()).filter(|&own| own != role);
    other.map_or(Ok(()), |other| {
        Err(anyhow!(
            "{namespace}/{account} already has the role {other}; to use the stack's, first run \
             `aws eks delete-pod-identity-association --cluster-name {cluster} --association-id {id}`"
        ))
    })
}
