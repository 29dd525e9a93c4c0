//! `losses`: what went, counted and on a timeline.

use std::{cmp::Reverse, collections::BTreeMap, process::ExitCode};

use anyhow::Result;
use rollcall_core::{
    Answer, Span, Time,
    api::{Freshness, ListQuery},
};
use serde::Serialize;

use super::{
    Format,
    listing::{self, Listing},
    stacks::{Located, Roster, Stacks},
};
use crate::{
    args::{Dimension, Since},
    output::{self, Cell, Table},
};

const MAX_BUCKETS: i64 = 48;
const BARS: [char; 8] = ['▁', '▂', '▃', '▄', '▅', '▆', '▇', '█'];

#[derive(Serialize)]
struct Losses {
    since: Time,
    #[serde(skip_serializing_if = "Option::is_none")]
    until: Option<Time>,
    total: usize,
    by: Dimension,
    /// When the first bucket of each timeline begins. Null if nothing went.
    timeline_start: Option<Time>,
    bucket_seconds: i64,
    /// The largest first.
    groups: Vec<Group>,
    /// Oldest first.
    answers: Vec<Located<Answer>>,
    #[serde(flatten)]
    freshness: Freshness,
    #[serde(flatten)]
    roster: Roster,
}

#[derive(Serialize)]
struct Group {
    /// Null where it is not known.
    name: Option<String>,
    count: usize,
    first_at: Option<Time>,
    last_at: Option<Time>,
    timeline: Vec<usize>,
}

/// Whole buckets from the first loss to the last.
struct Timeline {
    start: Time,
    bucket: Span,
    buckets: usize,
}

pub(super) async fn run(
    mut stacks: Stacks,
    (since, until): (Since, Option<Since>),
    cluster: Option<String>,
    by: Dimension,
    format: Format,
) -> Result<ExitCode> {
    stacks.needs_origin |= matches!(by, Dimension::Account | Dimension::Region);
    let (since, until) = (since.time(), until.map(Since::time));
    let Listing { answers, freshness, roster, .. } =
        listing::losses(&stacks, ListQuery { cluster, ..ListQuery::default() }, since, until).await?;
    let timeline = Timeline::spanning(&answers);
    let losses = Losses {
        since,
        until,
        total: answers.len(),
        by,
        timeline_start: timeline.as_ref().map(|timeline| timeline.start),
        bucket_seconds: timeline.as_ref().map_or(0, |timeline| timeline.bucket.millis() / 1000),
        groups: timeline.as_ref().map(|timeline| group(&answers, by, timeline)).unwrap_or_default(),
        answers,
        freshness,
        roster,
    };
    if format == Format::Json {
        output::json(&losses)?;
        return Ok(losses.roster.finish(0));
    }
    output::line(format!(
        "{}{} went since {since}{}{}.",
        if losses.roster.is_complete() { "" } else { "At least " },
        output::count(losses.total, "instance"),
        until.map(|until| format!(" and before {until}")).unwrap_or_default(),
        losses.roster.extent(),
    ))?;
    if let Some(timeline) = timeline {
        print(&losses, &timeline)?;
    }
    losses.roster.warn_if_stale(freshness);
    Ok(losses.roster.finish(0))
}

impl Timeline {
    fn spanning(losses: &[Located<Answer>]) -> Option<Self> {
        let (first, last) = (losses.first()?.said.facts.gone_at?, losses.last()?.said.facts.gone_at?);
        let round = [1, 2, 5, 10, 15, 30, 60, 120, 360, 720].map(Span::minutes).into_iter();
        let mut sizes = round.chain((1..).map(|days| Span::hours(24) * days));
        let bucket = sizes.find(|size| last.millis() / size.millis() - first.millis() / size.millis() < MAX_BUCKETS)?;
        let mut timeline =
            Self { start: Time::from_millis(first.millis() / bucket.millis() * bucket.millis()), bucket, buckets: 0 };
        timeline.buckets = timeline.index(last) + 1;
        Some(timeline)
    }

    fn index(&self, at: Time) -> usize {
        (at.since(self.start).millis() / self.bucket.millis()).try_into().unwrap_or_default()
    }
}

fn name_in(loss: &Located<Answer>, by: Dimension) -> Option<String> {
    let facts = &loss.said.facts;
    match by {
        Dimension::Cause => facts.cause.map(|cause| cause.to_string()),
        Dimension::Zone => facts.zone.clone(),
        Dimension::Type => facts.instance_type.clone(),
        // A self-managed group has no pool tag, and is the nearest thing to one.
        Dimension::Pool => facts.pool.clone().or_else(|| facts.group.clone()),
        Dimension::Cluster => facts.cluster.clone(),
        Dimension::Account => loss.origin.as_ref()?.account.clone(),
        Dimension::Region => loss.origin.as_ref()?.region.clone(),
    }
}

fn group(losses: &[Located<Answer>], by: Dimension, timeline: &Timeline) -> Vec<Group> {
    let mut times = BTreeMap::<_, Vec<Time>>::new();
    for loss in losses {
        times.entry(name_in(loss, by)).or_default().extend(loss.said.facts.gone_at);
    }
    let group = |(name, times): (_, Vec<Time>)| {
        let mut counts = vec![0; timeline.buckets];
        for &at in &times {
            counts[timeline.index(at)] += 1;
        }
        Group {
            name,
            count: times.len(),
            first_at: times.first().copied(),
            last_at: times.last().copied(),
            timeline: counts,
        }
    };
    let mut groups: Vec<Group> = times.into_iter().map(group).collect();
    groups.sort_by_key(|group| (Reverse(group.count), group.first_at));
    groups
}

fn print(losses: &Losses, timeline: &Timeline) -> Result<()> {
    let tallest = losses.groups.iter().flat_map(|group| &group.timeline).max().copied().unwrap_or(1);
    let bar = |&count: &usize| if count == 0 { '·' } else { BARS[(count * BARS.len()).div_ceil(tallest) - 1] };
    let mut table = Table::new(&format!("{} COUNT FIRST TIMELINE", format!("{:?}", losses.by).to_uppercase()));
    for group in &losses.groups {
        table.row([
            Cell::new(group.name.as_deref().unwrap_or("unknown")),
            Cell::new(group.count),
            Cell::or_dash(group.first_at),
            Cell::new(group.timeline.iter().map(bar).collect::<String>()),
        ]);
    }
    output::line("")?;
    table.print()?;
    output::line(format!(
        "\nThe timeline starts at {}. Each step is {}, and █ is {tallest}.",
        timeline.start, timeline.bucket
    ))
}
