//! Reading the disruption budgets and StatefulSets that one Node's pods belong to, with their other pods.

use std::collections::BTreeMap;

use k8s_openapi::{
    api::{apps::v1::StatefulSet, policy::v1::PodDisruptionBudget},
    apimachinery::pkg::{apis::meta::v1::LabelSelector, util::intstr::IntOrString},
};
use kube::{
    Api, Client, ResourceExt,
    api::ListParams,
    core::{Selector, SelectorExt},
};
use rollcall_recovery::{Pod, PodKind, PodPhase, Workload};

use super::{
    api::list,
    pods::{self, PodResource},
};

/// What is known of a workload before its pods are listed.
struct Outline {
    namespace: String,
    selector: Selector,
    wanted: i32,
    spare: i32,
}

pub(super) async fn of_node(client: &Client, node: &str) -> kube::Result<Vec<Workload>> {
    let (mut budgets, mut outlines) = (BTreeMap::new(), BTreeMap::new());
    for resource in pods::on_node(client, node).await? {
        let (labels, pod) = (resource.labels().clone(), Pod::from(resource));
        if pod.kind == PodKind::Resident || pod.phase == PodPhase::Ended {
            continue;
        }
        if !budgets.contains_key(&pod.namespace) {
            let api = Api::<PodDisruptionBudget>::namespaced(client.clone(), &pod.namespace);
            budgets.insert(pod.namespace.clone(), api.list(&ListParams::default()).await?.items);
        }
        let covering = budgets[&pod.namespace].iter().filter_map(budget).filter(|(_, it)| it.selector.matches(&labels));
        let covering: Vec<_> = covering.collect();
        if let Some(owner) = pod.owner.filter(|owner| covering.is_empty() && owner.kind == "StatefulSet") {
            let set = Api::<StatefulSet>::namespaced(client.clone(), &pod.namespace).get_opt(&owner.name).await?;
            outlines.extend(set.and_then(stateful_set).map(|outline| (owner.full_name(), outline)));
        }
        outlines.extend(covering);
    }
    let mut workloads = Vec::new();
    for (name, outline) in outlines {
        let [wanted, spare] = [outline.wanted, outline.spare].map(|count| count.try_into().unwrap_or(0));
        workloads.push(Workload { name, wanted, spare, members: members(client, &outline).await? });
    }
    Ok(workloads)
}

/// Until its controller has weighed it, nothing shows that any replacement is Ready.
fn budget(budget: &PodDisruptionBudget) -> Option<(String, Outline)> {
    let (namespace, selector) = (budget.namespace()?, selector(budget.spec.as_ref()?.selector.clone()?)?);
    let status = budget.status.as_ref().filter(|status| status.expected_pods > 0);
    let (expected, spare) =
        status.map_or((i32::MAX, 1), |it| (it.expected_pods, it.expected_pods - it.desired_healthy));
    // A budget of a fixed number expects only the pods that exist, so one that has not been made again goes unmissed.
    let wanted = match budget.spec.as_ref()?.min_available {
        Some(IntOrString::Int(least)) => expected.max(least.saturating_add(1)),
        _ => expected,
    };
    Some((
        format!("PodDisruptionBudget {namespace}/{}", budget.name_any()),
        Outline { namespace, selector, wanted, spare },
    ))
}

fn stateful_set(set: StatefulSet) -> Option<Outline> {
    let (namespace, spec) = (set.metadata.namespace?, set.spec?);
    Some(Outline { namespace, selector: selector(spec.selector)?, wanted: spec.replicas.unwrap_or(1), spare: 1 })
}

fn selector(written: LabelSelector) -> Option<Selector> {
    written.try_into().ok()
}

async fn members(client: &Client, outline: &Outline) -> kube::Result<Vec<Pod>> {
    let api = Api::<PodResource>::namespaced(client.clone(), &outline.namespace);
    list(api, ListParams::default().labels_from(&outline.selector), |pod| Some(pod.into())).await
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_budget_misses_a_pod_that_has_not_been_made_again() {
        for (limit, expected, desired, wanted) in
            [("maxUnavailable", 3, 1, (3, 2)), ("minAvailable", 3, 2, (3, 1)), ("minAvailable", 2, 2, (3, 0))]
        {
            let status = json!({"expectedPods": expected, "desiredHealthy": desired, "currentHealthy": 1, "disruptionsAllowed": 0});
            let written =
                json!({"metadata": {"namespace": "shop"}, "spec": {"selector": {}, limit: 2}, "status": status});
            let (_, outline) = budget(&serde_json::from_value(written).unwrap()).unwrap();
            assert_eq!((outline.wanted, outline.spare), wanted);
        }
    }
}
