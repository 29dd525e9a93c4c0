//! A method for each route. Those that take IDs take any number.

use std::collections::{BTreeSet, HashSet};

use futures::{StreamExt, TryStreamExt, stream};
use rollcall_core::{
    Answer, InstanceId,
    api::{
        AnswersReply, ChangesQuery, ChangesReply, ConsoleReply, HasInstanceRequest, HistoryReply, ListQuery, ListReply,
        MAX_IDS, MAX_NODE_NAME_CHARS, MAX_NOTES, MAX_REHEARSED, MarkRequest, MarksReply, NotesReply, NotesRequest,
        PauseRequest, PlannedRepair, RecordReply, RecordRequest, RecoveriesQuery, RecoveriesReply, RehearsalReply,
        RehearsalRequest, RepairReply, RepairRequest, RepairStatus, SecurityGroupsReply, StatusReply, SubnetsReply,
    },
    chronicle::Chronicle,
    network::Selector,
    node::NodeSummary,
    profile::{canonical_name, first_label},
};

use crate::{Client, Error};

/// Each has the stack call EC2, whose rate limit the whole account shares.
const REHEARSALS_AT_ONCE: usize = 4;

impl Client {
    pub async fn status(&self) -> Result<StatusReply, Error> {
        self.get(&["status"], &()).await
    }

    /// One answer for each ID, in order. The reply is stale if any part of it was.
    pub async fn answers(&self, ids: &[String]) -> Result<AnswersReply, Error> {
        let mut whole: Option<AnswersReply> = None;
        for ids in batches(ids, MAX_IDS) {
            let mut reply: AnswersReply =
                self.post(&["has-instance"], &HasInstanceRequest { ids: ids.to_vec() }).await?;
            if !reply.answers.iter().map(|answer| &answer.id).eq(ids) {
                return Err(self.not_rollcall("it answered for other IDs than those asked"));
            }
            if let Some(mut earlier) = whole {
                earlier.answers.append(&mut reply.answers);
                reply =
                    if earlier.freshness.stale { earlier } else { AnswersReply { answers: earlier.answers, ..reply } };
            }
            whole = Some(reply);
        }
        Ok(whole.expect("there is always a batch"))
    }

    /// With `cluster`, another cluster's instances are left unmarked.
    pub async fn mark(&self, request: &MarkRequest, cluster: Option<&str>) -> Result<MarksReply, Error> {
        let path = cluster.map_or(vec!["marks"], |cluster| vec!["clusters", cluster, "marks"]);
        let (mut answers, mut last) = (Vec::new(), None);
        for ids in batches(&request.ids, MAX_IDS) {
            let batch = MarkRequest { ids: ids.to_vec(), by: request.by.clone(), age_seconds: request.age_seconds };
            let mut reply: MarksReply = self.post(&path, &batch).await?;
            answers.append(&mut reply.answers);
            last = Some(reply);
        }
        Ok(MarksReply { answers, ..last.expect("there is always a batch") })
    }

    /// Asks the stack to terminate one of the cluster's instances. A refusal is a reply, not an error.
    pub async fn repair(&self, cluster: &str, request: &RepairRequest) -> Result<RepairReply, Error> {
        self.post(&["clusters", cluster, "repairs"], request).await
    }

    pub async fn notes(&self, cluster: &str, request: &NotesRequest) -> Result<NotesReply, Error> {
        let mut noted = 0;
        for notes in batches(&request.notes, MAX_NOTES) {
            let reply: NotesReply =
                self.post(&["clusters", cluster, "notes"], &NotesRequest { notes: notes.to_vec() }).await?;
            noted += reply.noted;
        }
        Ok(NotesReply { noted })
    }

    pub async fn rehearse(&self, cluster: &str, repairs: &[PlannedRepair]) -> Result<RehearsalReply, Error> {
        let ask = async |repairs: &[PlannedRepair]| {
            let request = RehearsalRequest { repairs: repairs.to_vec() };
            let reply: RehearsalReply = self.post(&["clusters", cluster, "rehearsals"], &request).await?;
            (reply.refused.len() == repairs.len())
                .then_some(reply)
                .ok_or_else(|| self.not_rollcall("it left repairs out"))
        };
        let join = async |whole: RehearsalReply, next: RehearsalReply| {
            Ok(RehearsalReply { refused: [whole.refused, next.refused].concat(), ..next })
        };
        let replies = stream::iter(batches(repairs, MAX_REHEARSED)).map(ask).buffered(REHEARSALS_AT_ONCE);
        replies.try_fold(RehearsalReply::default(), join).await
    }

    pub async fn pause(&self, cluster: &str, request: &PauseRequest) -> Result<RepairStatus, Error> {
        self.post(&["clusters", cluster, "pause"], request).await
    }

    pub async fn record(&self, cluster: &str, request: &RecordRequest) -> Result<RecordReply, Error> {
        self.post(&["clusters", cluster, "recoveries"], request).await
    }

    /// Every page. One that ends during the listing can be missed.
    pub async fn recoveries(&self, mut query: RecoveriesQuery) -> Result<Vec<Chronicle>, Error> {
        let (mut all, mut cursors) = (Vec::new(), HashSet::new());
        loop {
            let RecoveriesReply { recoveries, next } = self.get(&["recoveries"], &query).await?;
            all.extend(recoveries);
            let Some(next) = next else { return Ok(all) };
            query.cursor = Some(self.unless_seen(next, &mut cursors)?);
        }
    }

    fn unless_seen(&self, cursor: String, seen: &mut HashSet<String>) -> Result<String, Error> {
        seen.insert(cursor.clone())
            .then_some(cursor)
            .ok_or_else(|| self.not_rollcall("its listing goes round in a circle"))
    }

    pub async fn console(&self, id: &InstanceId) -> Result<ConsoleReply, Error> {
        self.get(&["instances", id.as_str(), "console"], &()).await
    }

    pub async fn history(&self, id: &InstanceId) -> Result<HistoryReply, Error> {
        self.get(&["instances", id.as_str(), "history"], &()).await
    }

    pub async fn list_page(&self, query: &ListQuery) -> Result<ListReply, Error> {
        self.get(&["instances"], query).await
    }

    /// Every page of a listing, by ID. `progress` is told the count so far after each page but the last.
    pub async fn list(&self, mut query: ListQuery, mut progress: impl FnMut(usize)) -> Result<AnswersReply, Error> {
        let (mut answers, mut cursors) = (Vec::new(), HashSet::new());
        loop {
            let ListReply { answers: page, next, freshness, fresh_zones } = self.list_page(&query).await?;
            answers.extend(page);
            let Some(next) = next else {
                // An instance that changes during the listing can come twice; the later answer stands.
                answers.sort_by(|a, b| a.id.cmp(&b.id).then(b.changed_at.cmp(&a.changed_at)));
                answers.dedup_by(|a, b| a.id == b.id);
                return Ok(AnswersReply { answers, freshness, fresh_zones });
            };
            query.cursor = Some(self.unless_seen(next, &mut cursors)?);
            progress(answers.len());
        }
    }

    /// The instances, live or gone, that have had one of a Node's names or addresses.
    pub async fn namesakes(&self, node: &NodeSummary) -> Result<Vec<Answer>, Error> {
        // An address and the names made from it all find the same instances.
        let key =
            |name| first_label(name).parse().map_or_else(|_| canonical_name(name), |id: InstanceId| id.to_string());
        let keys = node.names().map(key).filter(|key| !key.is_empty() && key.chars().count() <= MAX_NODE_NAME_CHARS);
        let mut answers = Vec::new();
        for name in keys.collect::<BTreeSet<_>>() {
            answers.extend(self.list(ListQuery { name: Some(name), ..ListQuery::default() }, drop).await?.answers);
        }
        Ok(answers)
    }

    pub async fn changes(&self, query: &ChangesQuery) -> Result<ChangesReply, Error> {
        self.get(&["changes"], query).await
    }

    pub async fn subnets(&self, selector: &Selector) -> Result<SubnetsReply, Error> {
        self.post(&["subnets", "select"], selector).await
    }

    pub async fn security_groups(&self, selector: &Selector) -> Result<SecurityGroupsReply, Error> {
        self.post(&["security-groups", "select"], selector).await
    }
}

/// No items still make one request, which shows whether the route is allowed.
fn batches<T>(items: &[T], size: usize) -> impl Iterator<Item = &[T]> {
    items.chunks(size).chain(items.is_empty().then_some(items))
}
