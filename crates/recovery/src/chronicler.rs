//! One replica's account of one recovery. It follows from the stage, the wait and the reports, and decides nothing.

use std::collections::BTreeSet;

use rollcall_core::{
    Span, Time, Uptime,
    api::{RepairAction, RepairRefusal},
    chronicle::{Chronicle, Step, step},
    text::{clip, count},
};

use crate::{
    casualties::{self, Search, Sightings},
    event::is_routine,
    pod::Pod,
    report::{Reason, Report},
    stage::Recovery,
    view::{STALL, View},
    wait::{Awaited, Wait},
};

/// A replica that saw no pods leaves the other time to put them on record.
const DEFERENCE: Span = Span::seconds(15);

/// A wait's end that moves by less than this is not worth a write.
const DRIFT: Span = Span::seconds(10);

/// Pods that return one after another share a write.
const PROGRESS_INTERVAL: Span = Span::seconds(20);

const PERSON_NEEDED_AFTER: Span = Span::minutes(15);
const GIVE_UP_AFTER: Span = Span::hours(24);

const SLOWEST_SEARCH: Span = Span::minutes(1);

const RESTARTING: &str = "restarting";

#[derive(Debug)]
pub struct Chronicler {
    chronicle: Chronicle,
    is_changed: bool,
    /// The kinds of report that have their step.
    told: BTreeSet<(Reason, &'static str)>,
    awaited: &'static str,
    /// When the latest listing of the Node's pods that it has seen began.
    listed_at: Option<Uptime>,
    sightings: Sightings,
    /// Since when only the pods have been awaited.
    settled_at: Option<Time>,
    /// The machine is gone, and no fence will come.
    is_left_alone: bool,
    /// The Node is well again, so any further trouble is another recovery.
    is_past: bool,
}

fn shows_trouble(report: &Report<'_>) -> bool {
    matches!(report, Report::Gone | Report::Silent { .. } | Report::Ailing(_) | Report::Fencing { .. })
}

impl Chronicler {
    /// `None` unless the Node is in trouble that nobody planned.
    pub fn open(recovery: &Recovery, reports: &[Report<'_>], view: &View<'_>) -> Option<Self> {
        let (node, facts) = (view.node, view.facts()?);
        let is_leaving = facts.has_instance == Some(false) || node.is_being_removed();
        let was_drained = node.was_deleted_while_ready
            && view.running_pods().next().is_none()
            && view.attachments.is_none_or(<[_]>::is_empty);
        let is_done = matches!(recovery, Recovery::Parked(_) | Recovery::Recovered(_) | Recovery::Starting(..));
        if !reports.iter().any(shows_trouble) || is_leaving && is_routine(view) || was_drained || is_done {
            return None;
        }
        let first = match node.ailment.as_ref().filter(|_| reports.iter().any(|it| matches!(it, Report::Ailing(_)))) {
            Some(ailment) => {
                let condition = &ailment.condition;
                let what = format!("The Node began to have {}={}.", condition.kind, condition.status);
                Step { step: step::CONDITION.into(), at: condition.since.min(view.now.wall), what }
            }
            None if view.heartbeat.read_at.is_none() && !node.is_deleted => return None,
            None => last_heartbeat(view),
        };
        Some(Self::resume(Chronicle::new(node.name(), node.instance.clone()?, first)))
    }

    /// Carries on a record that another replica began.
    pub fn resume(chronicle: Chronicle) -> Self {
        let settling = [step::FREED, step::NODE_DELETED, step::RETURNED];
        Self {
            is_changed: false,
            told: BTreeSet::new(),
            awaited: "",
            listed_at: (!chronicle.pods.is_empty()).then_some(Uptime::START),
            sightings: Sightings::default(),
            settled_at: settling.into_iter().filter_map(|it| chronicle.time_of(it)).min(),
            is_left_alone: false,
            is_past: chronicle.time_of(step::RETURNED).is_some(),
            chronicle,
        }
    }

    pub fn chronicle(&self) -> &Chronicle {
        &self.chronicle
    }

    /// The record, if it has changed since this was last called.
    pub fn take_change(&mut self) -> Option<&Chronicle> {
        std::mem::take(&mut self.is_changed).then_some(&self.chronicle)
    }

    pub fn has_ended(&self) -> bool {
        self.chronicle.ended_at.is_some()
    }

    pub fn is_past(&self) -> bool {
        self.is_past
    }

    /// Takes in one turn of the Node's recovery.
    pub fn observe(&mut self, recovery: &Recovery, wait: &Wait, reports: &[Report<'_>], view: &View<'_>) {
        let (node, now) = (view.node, view.now.wall);
        let is_staying = view.facts().is_some_and(|facts| facts.has_instance != Some(false));
        let is_well = node.is_ready() && is_staying && matches!(recovery, Recovery::Healthy | Recovery::Watched);
        self.is_past |= is_well;
        if self.has_ended() {
            return;
        }
        for report in reports {
            self.tell(report, recovery, view);
        }
        self.note_contents(view);
        if let Some(at) = node.urged_at.filter(|_| recovery.as_trouble().is_some_and(|it| it.is_urged)) {
            self.add_step("asked_now", at, || "Somebody annotated the Node with rollcall/repair=now.".into());
        }
        if let Some(at) = recovery.emptied_at() {
            self.add_step("pods_deleted", now - view.now.uptime.since(at), || "The agent deleted the pods.".into());
        }
        match recovery {
            Recovery::Clearing(..) => {}
            Recovery::Freed(..) | Recovery::Recovered(_) | Recovery::Parked(_) => {
                self.settled_at.get_or_insert(now);
            }
            _ if node.is_deleted => self.lose_node(now),
            _ if is_well && self.settled_at.is_none() => {
                self.add_step(step::RETURNED, now, || "The Node is Ready again.".into());
                self.settled_at = Some(now);
            }
            _ => {}
        }
        self.is_left_alone =
            recovery.word().is_some() && matches!(wait.awaited, Awaited::FencingLevel | Awaited::Consent);
        if self.settled_at.is_none() {
            self.follow_wait(recovery.into(), wait, reports.iter().any(|it| matches!(it, Report::Hopeless(_))), view);
        }
    }

    /// The Node is no longer in the cluster.
    pub fn lose_node(&mut self, now: Time) {
        if self.settled_at.is_none() {
            self.add_step(step::NODE_DELETED, now, || "The Node was deleted.".into());
            self.settled_at = Some(now);
        }
    }

    fn tell(&mut self, report: &Report<'_>, recovery: &Recovery, view: &View<'_>) {
        let (news, now) = (report.news(view), view.now.wall);
        if !self.told.insert((news.reason, news.detail)) {
            return;
        }
        let named = |kind: &str| format!("{kind}/{}", news.detail);
        let (name, at) = match report {
            Report::Notice(_) | Report::Unhealthy => return,
            Report::Gone => ("gone".into(), view.facts().and_then(|facts| facts.gone_at)),
            Report::Suspect(_) => ("suspect".into(), None),
            Report::Silent { silence, .. } => {
                self.note_silence(view);
                let what = || format!("The kubelet is silent. Its instance {}.", silence.found);
                return self.add_step(&named("silent"), now, what);
            }
            Report::Ailing(_) => ("ailing".into(), None),
            Report::Draining => ("draining".into(), None),
            Report::Repairing(reply) => (if reply.rebooted { "rebooted" } else { "repaired" }.into(), None),
            Report::Culprits(_) => ("suspect_workload".into(), None),
            Report::Hopeless(_) => (step::NEEDS_ATTENTION.into(), None),
            Report::Fencing { .. } => ("fencing".into(), None),
            Report::Fenced { .. } => (step::FREED.into(), None),
            Report::Awaiting(Reason::WouldFence, _) => (step::WOULD_FENCE.into(), None),
            Report::Awaiting(_, Awaited::RepairLevel(_)) if would_terminate(recovery, view) => {
                (step::WOULD_REPAIR.into(), None)
            }
            Report::Awaiting(..) | Report::Stuck(_) | Report::Failing(..) => (named("held"), None),
        };
        if matches!(report, Report::Gone) {
            self.note_silence(view);
        }
        self.add_step(&name, at.unwrap_or(now), || report.in_words(view));
    }

    /// The pods of an ailing Node serve until they are evicted, or until its kubelet falls silent.
    fn note_silence(&mut self, view: &View<'_>) {
        let Step { at, what, .. } = last_heartbeat(view);
        self.add_step(step::LAST_HEARTBEAT, at, || what);
        self.chronicle.pods.iter_mut().filter(|pod| pod.is_awaited()).for_each(|pod| _ = pod.down_at.get_or_insert(at));
    }

    fn note_contents(&mut self, view: &View<'_>) {
        let is_new = |at| Some(at) > self.listed_at && view.now.uptime.since(at) <= STALL;
        if let Some(listing) = view.evidence.pods.as_ref().filter(|listing| is_new(listing.asked_at)) {
            self.take_pods(&listing.value, listing.asked_at, view.now.wall - view.now.uptime.since(listing.asked_at));
        }
        if self.chronicle.volumes.is_empty() {
            self.chronicle.volumes.extend(view.attachments.unwrap_or_default().iter().map(|it| it.volume.clone()));
        }
    }

    fn follow_wait(&mut self, stage: &'static str, wait: &Wait, needs_attention: bool, view: &View<'_>) {
        let Chronicle { stage: earlier, until: earlier_until, .. } = &self.chronicle;
        let until = wait.until.map(|until| (view.now.wall + until.since(view.now.uptime)).whole_seconds());
        let has_drifted =
            until.zip(*earlier_until).is_some_and(|(one, other)| one.since(other).max(other.since(one)) > DRIFT);
        let is_other =
            wait.awaited.name() != self.awaited || has_drifted || needs_attention != self.chronicle.needs_attention;
        if stage != earlier || is_other && !matches!(wait.awaited, Awaited::Step(_)) {
            self.awaited = wait.awaited.name();
            self.set_state(stage, Some(wait.awaited.in_words(view.instance())), view.now.wall);
            (self.chronicle.until, self.chronicle.needs_attention) = (until, needs_attention);
        }
    }

    fn set_state(&mut self, stage: &str, waiting_for: Option<String>, now: Time) {
        let it = &mut self.chronicle;
        (it.stage, it.waiting_for, it.until, it.needs_attention) = (stage.to_owned(), waiting_for, None, false);
        (it.as_of, self.is_changed) = (now.max(it.as_of + Span::MILLISECOND), true);
    }

    fn add_step(&mut self, name: &str, at: Time, what: impl FnOnce() -> String) {
        if self.chronicle.time_of(name).is_none() {
            self.chronicle.steps.push(Step { step: name.to_owned(), at, what: what() });
            self.chronicle.tidy();
            self.is_changed = true;
        }
    }

    pub fn needs_pods(&self) -> bool {
        self.listed_at.is_none()
    }

    /// Takes in a listing of the Node's pods.
    pub fn take_pods(&mut self, pods: &[Pod], asked_at: Uptime, wall: Time) {
        if self.listed_at.replace(asked_at).is_none() {
            casualties::enrol(&mut self.chronicle, pods);
            self.is_changed = true;
        }
        self.sightings.note(&self.chronicle, pods, wall);
    }

    pub fn searches(&self) -> BTreeSet<Search> {
        self.chronicle.pods.iter().filter(|pod| pod.is_awaited()).map(Search::of).collect()
    }

    /// The times come from the pods' own conditions, so a slow search delays the record and does not skew it.
    pub fn search_interval(&self, now: Time) -> Span {
        self.settled_at.map_or(SLOWEST_SEARCH, |at| (now.since(at) / 4).clamp(Span::seconds(2), SLOWEST_SEARCH))
    }

    pub fn take_search(&mut self, found: (&Search, &[Pod]), claim: impl FnMut(&Pod) -> bool, now: Time) {
        let before = self.chronicle.pods.clone();
        self.sightings.weigh(&mut self.chronicle, found, self.settled_at, claim, now);
        self.is_changed |= self.chronicle.pods != before && self.chronicle.stage != RESTARTING;
    }

    /// Once only the pods are awaited, says so, and ends when they are Ready. Returns whether it has just ended.
    pub fn conclude(&mut self, now: Time) -> bool {
        let (it, waited) = (&self.chronicle, self.settled_at.map(|at| now.since(at)));
        if self.has_ended() || waited.is_none() && !self.is_left_alone {
            return false;
        }
        let awaited: Vec<_> = it.pods.iter().filter(|pod| pod.is_awaited()).collect();
        let Some(first) = awaited.first().filter(|_| waited < Some(GIVE_UP_AFTER)) else {
            let is_deferring = it.pods.is_empty() && waited.unwrap_or(now.since(it.as_of)) < DEFERENCE;
            return (!is_deferring).then(|| self.end(now)).is_some();
        };
        let others =
            if awaited.len() > 1 { format!(", nor are {}", count(awaited.len() - 1, "other")) } else { String::new() };
        let words = format!("Pod {} is not Ready again yet{others}.", clip(&first.full_name(), 200));
        let needs_attention = waited >= Some(PERSON_NEEDED_AFTER);
        let has_progressed = it.waiting_for.as_ref() != Some(&words) && now.since(it.as_of) >= PROGRESS_INTERVAL;
        if waited.is_some() && (it.stage != RESTARTING || has_progressed || it.needs_attention != needs_attention) {
            self.set_state(RESTARTING, Some(words.clone()), now);
            if needs_attention {
                self.chronicle.needs_attention = true;
                self.add_step(step::NEEDS_ATTENTION, now, || words);
            }
        }
        false
    }

    /// Ends it now, whatever is still awaited.
    pub fn end(&mut self, now: Time) {
        let has_returned = self.chronicle.time_of(step::RETURNED).is_some();
        self.set_state(if has_returned { "returned" } else { "recovered" }, None, now);
        let it = &mut self.chronicle;
        it.pods.iter_mut().for_each(|pod| pod.abandoned = pod.ready_at.is_none());
        let last_step = it.steps.iter().map(|step| step.at);
        it.ended_at = last_step.chain(it.pods.iter().filter_map(|pod| pod.ready_at)).max();
    }
}

/// Without its Lease, the earliest that is known of its end.
fn last_heartbeat(view: &View<'_>) -> Step {
    let gone_at = view.facts().and_then(|facts| facts.gone_at);
    let noticed_at = view.node.machine.not_ready_since.into_iter().chain(gone_at).min().unwrap_or(view.now.wall);
    let (at, what) = match view.heartbeat.renewed_at {
        Some(at) => (at, "The kubelet's last heartbeat."),
        None => (noticed_at, "The first sign of trouble. The kubelet's last heartbeat is not known."),
    };
    Step { step: step::LAST_HEARTBEAT.into(), at, what: what.into() }
}

/// Turning repair on includes naming the cluster to the stack.
fn would_terminate(recovery: &Recovery, view: &View<'_>) -> bool {
    let refused = view.evidence.repair.as_ref().and_then(|reply| reply.value.refused);
    recovery.as_trouble().and_then(|trouble| trouble.plan) == Some(RepairAction::Terminate)
        && matches!(refused, None | Some(RepairRefusal::NotEnabled))
}
