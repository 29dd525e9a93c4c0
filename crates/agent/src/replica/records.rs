//! Keeping the records of recoveries, and sending them to the stack. Nothing waits for this.

use std::{collections::BTreeMap, mem};

use rollcall_core::{InstanceId, Span, Time, Uptime, api::RecordRequest, chronicle::Chronicle};
use rollcall_recovery::{Chronicler, Failure, Now, Pod, Recovery, Report, Search, View, Wait};

use super::{
    cluster::Cluster,
    messages::{Happening, KubernetesRequest, Listing},
};

const MAX_RECORDS: usize = 5000;

/// So many records of the largest size fit in one request's body.
const RECORDS_IN_A_REQUEST: usize = 5;

/// This bounds the load on the API server when many Nodes fail at once.
const LISTINGS_IN_A_PASS: usize = 16;

/// Changes that come together share a request.
const INTERVAL: Span = Span::seconds(2);
const AFTER_FAILURE: Span = Span::seconds(30);

/// How often it looks for records that no replica is finishing.
const ADOPTION_INTERVAL: Span = Span::minutes(30);

const CLAIMED_FOR: Span = Span::hours(1);

/// A Node's instance and its name.
type Whose = (InstanceId, String);

/// A listing for one record: a search, or else its Node's own pods.
#[derive(Debug)]
pub(super) struct Inquiry(Whose, Option<Search>);

struct Entry {
    chronicler: Chronicler,
    /// What is left of this round of searches, and when the last round began.
    searches: Vec<Search>,
    searched_at: Option<Uptime>,
    is_listing: bool,
}

#[derive(Default)]
pub(super) struct Records {
    entries: BTreeMap<Whose, Entry>,
    /// The pods, by UID, that have been counted as some pod's replacement.
    claimed: BTreeMap<String, Uptime>,
    /// The latest state of each record that the stack lacks.
    unsent: BTreeMap<(Time, Whose), Chronicle>,
    due: Uptime,
    adoption_due: Uptime,
    is_running: bool,
    is_failing: bool,
}

impl From<Chronicler> for Entry {
    fn from(chronicler: Chronicler) -> Self {
        Self { chronicler, searches: Vec::new(), searched_at: None, is_listing: false }
    }
}

impl Records {
    /// Takes in one Node's turn. Returns whether it needs more turns for its record's sake.
    pub fn observe(&mut self, recovery: &Recovery, wait: &Wait, reports: &[Report<'_>], view: &View<'_>) -> bool {
        let is_plain = reports.is_empty() && self.entries.is_empty();
        let Some(id) = view.node.instance.as_ref().filter(|_| !is_plain) else { return false };
        let whose = (id.clone(), view.node.name().to_owned());
        let has_room = self.entries.len() < MAX_RECORDS;
        if self.entries.get(&whose).map_or(has_room, |entry| entry.chronicler.is_past())
            && let Some(new) = Chronicler::open(recovery, reports, view)
            && let Some(Entry { chronicler: mut earlier, .. }) = self.entries.insert(whose.clone(), new.into())
            && !earlier.has_ended()
        {
            earlier.end(view.now.wall);
            queue(&mut self.unsent, &whose, &mut earlier);
        }
        let Some(Entry { chronicler, .. }) = self.entries.get_mut(&whose) else { return false };
        chronicler.observe(recovery, wait, reports, view);
        !chronicler.is_past()
    }

    /// Brings each record up to date, and returns those that have just ended.
    pub fn pass(&mut self, cluster: &Cluster, now: Now) -> Vec<Happening> {
        let mut ended = Vec::new();
        self.claimed.retain(|_, at| now.uptime.since(*at) < CLAIMED_FOR);
        self.entries.retain(|whose, Entry { chronicler, .. }| {
            let is_remembered = cluster.node(&whose.1).is_some_and(|node| node.instance.as_ref() == Some(&whose.0));
            if !is_remembered {
                chronicler.lose_node(now.wall);
            }
            ended
                .extend(chronicler.conclude(now.wall).then(|| Happening::Ended(chronicler.chronicle().clone().into())));
            queue(&mut self.unsent, whose, chronicler);
            // One that has ended is kept while its Node is as it was, so that it does not begin again.
            !chronicler.has_ended() || is_remembered && !chronicler.is_past()
        });
        ended
    }

    pub fn open_count(&self) -> usize {
        self.entries.values().filter(|entry| !entry.chronicler.has_ended()).count()
    }

    /// The listings to make in this pass, for the records that have waited longest.
    pub fn inquiries(&mut self, now: Now) -> Vec<(Inquiry, KubernetesRequest)> {
        let running = self.entries.values().filter(|entry| entry.is_listing).count();
        let mut idle: Vec<_> =
            self.entries.iter_mut().filter(|(_, it)| !it.is_listing && !it.chronicler.has_ended()).collect();
        idle.sort_by_key(|(_, entry)| entry.searched_at);
        let inquiries = idle.into_iter().filter_map(|(whose, entry)| {
            let is_due = entry.searched_at <= Some(now.uptime - entry.chronicler.search_interval(now.wall));
            if is_due && entry.searches.is_empty() {
                (entry.searches, entry.searched_at) = (Vec::from_iter(entry.chronicler.searches()), Some(now.uptime));
            }
            let search = entry.searches.pop();
            let request = match &search {
                Some(search) => KubernetesRequest::Inquire(Listing::Matching(search.clone())),
                None if is_due && entry.chronicler.needs_pods() => {
                    KubernetesRequest::Inquire(Listing::Of(whose.1.clone()))
                }
                None => return None,
            };
            entry.is_listing = true;
            Some((Inquiry(whose.clone(), search), request))
        });
        inquiries.take(LISTINGS_IN_A_PASS.saturating_sub(running)).collect()
    }

    pub fn take_pods(&mut self, Inquiry(whose, search): Inquiry, pods: Option<&[Pod]>, asked_at: Uptime, now: Now) {
        let Some(entry) = self.entries.get_mut(&whose) else { return };
        entry.is_listing = false;
        match (search, pods) {
            (Some(search), Some(pods)) => {
                let claim = |pod: &Pod| self.claimed.insert(pod.uid.clone(), now.uptime).is_none();
                entry.chronicler.take_search((&search, pods), claim, now.wall);
            }
            (None, Some(pods)) => entry.chronicler.take_pods(pods, asked_at, now.wall),
            (None, None) => entry.searched_at = Some(now.uptime - AFTER_FAILURE),
            (Some(_), None) => {}
        }
    }

    /// A request with no records asks for those that are open.
    pub fn next(&mut self, now: Uptime) -> Option<RecordRequest> {
        let is_due = !self.is_running && now >= self.due && (!self.unsent.is_empty() || now >= self.adoption_due);
        self.is_running |= is_due;
        let oldest = std::iter::from_fn(|| self.unsent.pop_first()).take(RECORDS_IN_A_REQUEST);
        is_due.then(|| RecordRequest { recoveries: oldest.map(|(_, chronicle)| chronicle).collect() })
    }

    /// Carries on the records that this replica has no open account of. Returns their Nodes' names.
    pub fn adopt(&mut self, open: Vec<Chronicle>) -> Vec<String> {
        let mut adopted = Vec::new();
        for chronicle in open {
            let whose = whose(&chronicle);
            if self
                .entries
                .get(&whose)
                .is_none_or(|entry| entry.chronicler.has_ended() || entry.chronicler.chronicle().pods.is_empty())
            {
                adopted.push(whose.1.clone());
                self.entries.insert(whose, Chronicler::resume(chronicle).into());
            }
        }
        adopted
    }

    pub fn take(&mut self, sent: Vec<Chronicle>, failure: Option<Failure>, now: Uptime) -> Option<Happening> {
        self.is_running = false;
        if sent.is_empty() && !matches!(failure, Some(Failure::Transient(_))) {
            self.adoption_due = now + ADOPTION_INTERVAL;
        }
        let was_failing = mem::replace(&mut self.is_failing, failure.is_some());
        let Some(failure) = failure else {
            self.due = if self.unsent.len() < RECORDS_IN_A_REQUEST { now + INTERVAL } else { now };
            return None;
        };
        self.due = now + AFTER_FAILURE;
        for chronicle in sent {
            self.unsent.entry((chronicle.began_at, whose(&chronicle))).or_insert(chronicle);
        }
        let text = format!("cannot record recoveries, and keeps them until it can; fences go on: {failure}");
        (!was_failing).then_some(Happening::Notice(text))
    }

    /// There is nothing left that the stack would take.
    pub fn is_flushed(&self) -> bool {
        self.is_failing || !self.is_running && self.unsent.is_empty()
    }
}

fn whose(chronicle: &Chronicle) -> Whose {
    (chronicle.instance.clone(), chronicle.node.clone())
}

fn queue(unsent: &mut BTreeMap<(Time, Whose), Chronicle>, whose: &Whose, chronicler: &mut Chronicler) {
    if let Some(chronicle) = chronicler.take_change() {
        unsent.insert((chronicle.began_at, whose.clone()), chronicle.clone());
    }
    if unsent.len() > MAX_RECORDS {
        unsent.pop_first();
    }
}
