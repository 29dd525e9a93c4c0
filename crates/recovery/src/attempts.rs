//! The requests made for one Node: which are under way, which have succeeded, and which must pause.

use std::collections::BTreeMap;

use rollcall_core::{Span, Uptime};

use crate::{
    node::Node,
    request::{Deed, Failure, Request},
};

const WATCH_PATIENCE: Span = Span::seconds(10);

/// A request that has not been made again for this long, beyond its pause, is no longer being tried.
const REMEMBERED_FOR: Span = Span::minutes(1);

/// Each has its own pause, so one that keeps failing delays no other, such as taking a taint off.
#[derive(Debug, Default)]
pub(crate) struct Attempts(BTreeMap<Deed, BTreeMap<String, Attempt>>);

#[derive(Debug, Default)]
pub(crate) struct Attempt {
    is_running: bool,
    is_for_one_version: bool,
    /// The Node has moved on from this version, and the watch has yet to show how.
    outdated_version: Option<String>,
    pub ended_at: Option<Uptime>,
    pub succeeded_at: Option<Uptime>,
    setback: Option<Setback>,
}

#[derive(Debug)]
struct Setback {
    failures: u32,
    since: Uptime,
    retry_at: Uptime,
    cause: Failure,
}

/// How long to wait after so many failures in a row: a second, doubling up to half a minute.
pub fn backoff(failures: u32) -> Span {
    (Span::seconds(1) * 2_u32.saturating_pow(failures.saturating_sub(1))).min(Span::seconds(30))
}

impl Attempt {
    pub fn is_under_way(&self, node: &Node, now: Uptime) -> bool {
        let awaits_watch = self.outdated_version.as_ref() == Some(&node.version) && !node.is_deleted;
        self.is_running || awaits_watch && self.ended_at.is_some_and(|at| now < at + WATCH_PATIENCE)
    }

    pub fn retry_at(&self, now: Uptime) -> Option<Uptime> {
        self.setback.as_ref().map(|setback| setback.retry_at).filter(|&at| now < at)
    }

    fn setback(&self, now: Uptime) -> Option<&Setback> {
        self.setback.as_ref().filter(|setback| now <= setback.retry_at + REMEMBERED_FOR)
    }
}

impl Attempts {
    pub fn get(&self, (deed, target): (Deed, &str)) -> Option<&Attempt> {
        self.0.get(&deed)?.get(target)
    }

    pub fn of(&self, deed: Deed) -> impl Iterator<Item = &Attempt> {
        self.0.get(&deed).into_iter().flat_map(BTreeMap::values)
    }

    fn entry(&mut self, request: &Request) -> &mut Attempt {
        let (deed, target) = request.key();
        self.0.entry(deed).or_default().entry(target.to_owned()).or_default()
    }

    pub fn may_start(&self, request: &Request, node: &Node, now: Uptime) -> bool {
        let is_taken = |it: &Attempt| it.is_for_one_version && it.is_under_way(node, now);
        self.get(request.key()).is_none_or(|own| !own.is_under_way(node, now) && own.retry_at(now).is_none())
            && !(request.is_for_one_version() && self.0.values().filter_map(|all| all.get("")).any(is_taken))
    }

    pub fn start(&mut self, request: &Request) {
        let attempt = self.entry(request);
        (attempt.is_running, attempt.is_for_one_version) = (true, request.is_for_one_version());
    }

    /// `version` is the Node's that it was made for.
    pub fn end(&mut self, request: &Request, version: &str, failure: Option<Failure>, now: Uptime) {
        let is_about_node = request.is_for_one_version() || failure.is_some() && request.key().0 == Deed::ReadNode;
        let attempt = self.entry(request);
        let has_moved = is_about_node && matches!(failure, None | Some(Failure::Overtaken));
        (attempt.is_running, attempt.ended_at) = (false, Some(now));
        attempt.outdated_version = has_moved.then(|| version.to_owned());
        match failure {
            Some(Failure::Overtaken) if is_about_node => {}
            // What was to be deleted or made, somebody else has.
            None | Some(Failure::Overtaken) => (attempt.succeeded_at, attempt.setback) = (Some(now), None),
            Some(cause) => {
                let (failures, since) = attempt.setback(now).map_or((1, now), |it| (it.failures + 1, it.since));
                attempt.setback = Some(Setback { failures, since, retry_at: now + backoff(failures), cause });
            }
        }
    }

    pub fn succeeded_at(&self, deed: Deed) -> Option<Uptime> {
        self.of(deed).filter_map(|attempt| attempt.succeeded_at).max()
    }

    /// Each kind that is still being tried and keeps failing, with how long it has, and the latest cause.
    pub fn failing(&self, now: Uptime) -> impl Iterator<Item = (Deed, Span, &Failure)> {
        self.0.iter().filter_map(move |(&deed, all)| {
            let setback = all.values().filter_map(|attempt| attempt.setback(now)).min_by_key(|it| it.since)?;
            Some((deed, now.since(setback.since), &setback.cause))
        })
    }

    /// Nothing would be done differently if all this were forgotten.
    pub fn is_idle(&self, now: Uptime) -> bool {
        let is_idle = |it: &Attempt| !it.is_running && it.ended_at.is_none_or(|at| now.since(at) > REMEMBERED_FOR);
        self.0.values().flat_map(BTreeMap::values).all(is_idle)
    }
}
