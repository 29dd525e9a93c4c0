//! Events from `aws.ec2`.

use serde::Deserialize;
use serde_json::Value;

use super::{Envelope, Name, Outcome, Parsed, read};
use crate::{InstanceId, NoticeKind, Observation, State};

#[derive(Deserialize)]
#[serde(rename_all = "kebab-case")]
struct StateChange {
    instance_id: InstanceId,
    state: Name,
}

#[derive(Deserialize)]
#[serde(rename_all = "kebab-case")]
struct Warning {
    instance_id: InstanceId,
    instance_action: Option<String>,
}

pub(super) fn parse(kind: &str, event: &Value) -> Outcome {
    let kind = match kind {
        "EC2 Instance State-change Notification" => {
            let Envelope::<StateChange> { time: at, detail } = read(event)?;
            let state = State::new(detail.state.0);
            return Ok(Parsed::Observed(vec![(detail.instance_id, Observation::State { at, state })]));
        }
        "EC2 Spot Instance Interruption Warning" => NoticeKind::SpotInterruption,
        "EC2 Instance Rebalance Recommendation" => NoticeKind::RebalanceRecommendation,
        "EC2 Capacity Reservation Instance Interruption Warning"
        | "EC2 Interruptible Capacity Reservation Instance Interruption Warning" => {
            NoticeKind::CapacityReservationInterruption
        }
        _ => return Ok(Parsed::Irrelevant),
    };
    let Envelope::<Warning> { time: at, detail } = read(event)?;
    let hibernation =
        (detail.instance_action.as_deref() == Some("hibernate")).then_some(Observation::WillHibernate { at });
    let observations = [Observation::Notice { at, kind }].into_iter().chain(hibernation);
    Ok(observations.map(|observation| (detail.instance_id.clone(), observation)).collect())
}
