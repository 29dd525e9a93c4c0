//! One timeline of an instance's history and its Node's recoveries, and what those cost each pod.

use anyhow::Result;
use rollcall_core::{
    Span, Time,
    chronicle::{ASSUMED_AFTER_FENCE, ASSUMED_AFTER_REPAIR, Casualty, Chronicle},
    history::Moment,
    text::escape,
};

use crate::output::{self, Cell, Table};

pub(super) fn print(history: &[Moment], recoveries: &[Chronicle], now: Time) -> Result<()> {
    let mut lines = Vec::new();
    for moment in history {
        let by = moment.by.as_ref().map(|by| format!(" by {by}")).unwrap_or_default();
        lines.push((moment.at, moment.origin(), format!("{}{by}", moment.what), moment.cause.as_ref()));
    }
    for recovery in recoveries {
        lines.extend(recovery.steps.iter().map(|step| (step.at, "agent", step.what.clone(), None)));
        lines.extend(recovery.pods.iter().filter_map(|pod| Some((pod.ready_at?, "pod", comeback(pod)?, None))));
    }
    if lines.is_empty() {
        return Ok(());
    }
    lines.sort_by_key(|line| line.0);
    let mut table = Table::new("TIME SOURCE WHAT");
    for (at, source, what, cause) in lines {
        table.row([Cell::new(at), Cell::new(source), Cell::new(what)]);
        if let Some(cause) = cause {
            table.row([Cell::new(""), Cell::new(""), Cell::new(format!("  cause: {cause}"))]);
        }
    }
    output::line("")?;
    table.print()?;
    recoveries.iter().try_for_each(|recovery| sum_up(recovery, now))
}

fn comeback(pod: &Casualty) -> Option<String> {
    let (name, replacement) = (pod.full_name(), pod.down_at.and(pod.replacement.as_ref())?);
    Some(if *replacement == pod.name {
        format!("{name} is Ready again.")
    } else {
        format!("{replacement} is Ready in place of {name}.")
    })
}

fn sum_up(recovery: &Chronicle, now: Time) -> Result<()> {
    let Chronicle { node, stage, began_at, pods, pods_omitted, volumes, .. } = recovery;
    let state = match recovery.ended_at {
        Some(at) => format!("Node {node} {stage} after {}.", at.since(*began_at).whole_seconds()),
        None => {
            format!("The recovery of Node {node} is at the stage {stage}, as of {}.", recovery.as_of.whole_seconds())
        }
    };
    let sentences = [
        Some(state),
        recovery.waiting_for.clone(),
        recovery.until.map(|until| format!("That wait ends at {until}.")),
        recovery.finding.as_ref().map(|finding| format!("Its console showed: {finding}. --console prints it.")),
        (!volumes.is_empty()).then(|| format!("Its volumes: {}.", volumes.join(", "))),
    ];
    output::line("")?;
    sentences.iter().flatten().try_for_each(|sentence| output::line(escape(sentence)))?;

    if !pods.is_empty() {
        let mut table = Table::new("POD DOWN_FOR");
        for pod in pods {
            table.row([Cell::new(pod.full_name()), Cell::new(downtime(pod, now))]);
        }
        output::line("")?;
        table.print()?;
    }
    if *pods_omitted > 0 {
        output::line(format!("The record leaves out {}.", output::count(*pods_omitted, "more pod")))?;
    }
    let Some(savings) = recovery.savings(now).filter(|savings| !savings.is_empty()) else { return Ok(()) };
    let (longest, total) = savings.iter().fold((Span::ZERO, Span::ZERO), |(most, sum), &it| (most.max(it), sum + it));
    output::line(format!(
        "\nEstimate: acting would have saved up to {} of downtime for a pod, and {} in all. This assumes that a pod \
         is Ready {ASSUMED_AFTER_FENCE} after a fence begins, or {ASSUMED_AFTER_REPAIR} after a repair is asked for.",
        longest.whole_seconds(),
        total.whole_seconds(),
    ))
}

fn downtime(pod: &Casualty, now: Time) -> String {
    match (pod.down_seconds, pod.down_at) {
        (Some(seconds), _) => Span::seconds(seconds).to_string(),
        _ if pod.abandoned => "not replaced".to_owned(),
        (None, Some(at)) => format!("{} so far", now.since(at).whole_seconds()),
        (None, None) => "still serving".to_owned(),
    }
}
