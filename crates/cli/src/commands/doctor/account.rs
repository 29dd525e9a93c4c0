//! The checks that ask AWS itself.

use aws_sdk_sqs::types::QueueAttributeName;
use rollcall_client::Client;
use rollcall_core::{api::StatusReply, text::error_chain};

use super::{Check, Outcome};
use crate::target::{Deployment, Target};

/// A failed call, with the permission to add only if IAM is what refused it.
fn failure(name: &'static str, permission: &str, error: &str) -> Check {
    let is_denied = ["AccessDenied", "UnauthorizedOperation"].iter().any(|code| error.contains(code));
    let advice = if is_denied { format!("allow {permission}") } else { "try again, or see AWS Health".to_owned() };
    Outcome::Failed.of(name, format!("cannot ask AWS; {advice}: {error}"))
}

pub(super) async fn dead_letters(deployment: Option<&Deployment>) -> Check {
    const NAME: &str = "dead letters";
    let Some((aws, url)) = deployment.and_then(|found| Some((&found.aws, found.outputs.get("DeadLetterQueueUrl")?)))
    else {
        return Outcome::Skipped.of(NAME, "pass --stack to find the queue");
    };
    let attribute = QueueAttributeName::ApproximateNumberOfMessages;
    let request =
        aws_sdk_sqs::Client::new(aws).get_queue_attributes().queue_url(url).attribute_names(attribute.clone());
    match Box::pin(request.send()).await.map(|reply| reply.attributes.unwrap_or_default().remove(&attribute)) {
        Ok(Some(count)) if count == "0" => Outcome::Ok.of(NAME, "none"),
        Ok(Some(count)) => Outcome::Failed
            .of(NAME, format!("{count} waiting; read the ingest function's log, then redrive or delete them")),
        Ok(None) => Outcome::Failed.of(NAME, "SQS gave no count; try again"),
        Err(error) => failure(NAME, "sqs:GetQueueAttributes", &error_chain(&error)),
    }
}

const AGREEMENT: &str = "EC2 agrees";

#[cfg(not(feature = "ec2"))]
#[expect(clippy::unused_async, reason = "it mirrors the real one")]
pub(super) async fn agreement(_: &Client, _: &StatusReply, _: &Target, _: Option<&Deployment>) -> Check {
    Outcome::Skipped.of(AGREEMENT, "this build has no EC2 client; use a released one, or build with --features ec2")
}

#[cfg(feature = "ec2")]
pub(super) async fn agreement(
    client: &Client,
    status: &StatusReply,
    target: &Target,
    deployment: Option<&Deployment>,
) -> Check {
    let aws = match deployment {
        Some(deployment) => Ok(deployment.aws.clone()),
        // Credentials that the API did not need are not searched for.
        None if !client.is_signing() => return Outcome::Skipped.of(AGREEMENT, "pass --stack or --region to ask EC2"),
        None => rollcall_client::AwsOptions { region: status.region.as_deref(), ..target.aws() }.load().await,
    };
    let compared = async { compare(client, &rollcall_fleet::AwsFleet::new(&aws?)).await };
    match Box::pin(compared).await {
        Ok((count, wrong)) if wrong.is_empty() => Outcome::Ok.of(AGREEMENT, format!("on a sample of {count}")),
        Ok((count, wrong)) => Outcome::Failed.of(
            AGREEMENT,
            format!(
                "of {count}, it differs on {}; run this again after the next sweep, and keep fencing off if it stays",
                wrong.join(", ")
            ),
        ),
        Err(error) => failure(AGREEMENT, "ec2:DescribeInstances", &crate::output::describe(&error)),
    }
}

/// Returns the sample's size, and the instances on whose existence the two disagree.
#[cfg(feature = "ec2")]
async fn compare(client: &Client, fleet: &rollcall_fleet::AwsFleet) -> anyhow::Result<(usize, Vec<String>)> {
    use rollcall_core::{State, api::ListQuery};

    let live = ListQuery { limit: Some(100), ..ListQuery::default() };
    let gone = ListQuery { since: Some("1h".to_owned()), ..live.clone() };
    let sample = [client.list_page(&live).await?.answers, client.list_page(&gone).await?.answers].concat();
    let ids: Vec<_> = sample.iter().filter_map(|answer| answer.instance_id.clone()).collect();
    if ids.is_empty() {
        return Ok((0, Vec::new()));
    }
    let states = fleet.states(&ids).await?;
    // Asking again leaves out whatever changed while EC2 was being asked.
    let again = client.answers(&ids.iter().map(ToString::to_string).collect::<Vec<_>>()).await?.answers;
    let unchanged = sample.iter().zip(&again).filter(|(before, after)| before.changed_at == after.changed_at);
    let wrong = unchanged.filter_map(|(answer, _)| {
        let listed = states.iter().find(|(id, _)| Some(id) == answer.instance_id.as_ref());
        let exists = listed.is_some_and(|(_, state)| !state.as_ref().is_some_and(State::is_terminated));
        let says = listed.and_then(|(_, state)| state.as_ref()).map_or("unknown", State::as_str);
        (answer.facts.exists == Some(!exists))
            .then(|| format!("{} ({} here, {says} in EC2)", answer.id, answer.facts.reason))
    });
    Ok((ids.len(), wrong.take(5).collect()))
}
