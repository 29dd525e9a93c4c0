//! Reading EC2's status checks, which no event announces.

use std::collections::BTreeMap;

use futures::future::try_join_all;

use super::{Call, FleetError, Reply, read_pages};
use crate::{Check, InstanceId, Span};

/// They decide no answer, so they must not hold a sweep up for long.
const TIME_LIMIT: Span = Span::seconds(10);

/// The instances that fail any check, or an error unless every check was read. EC2 can filter on only one
/// check at a time, so `failing` is asked for each.
pub async fn failed_checks<Fetched: Future<Output = Reply<InstanceId>>>(
    failing: impl Fn(Check, Call) -> Fetched,
    time: Span,
) -> Result<BTreeMap<InstanceId, Vec<Check>>, FleetError> {
    let (failing, deadline) = (&failing, time.min(TIME_LIMIT));
    let read = |check| async move {
        let (mut ids, fetch) = (Vec::new(), |token| failing(check, Call { token, deadline }));
        read_pages("DescribeInstanceStatus", &mut None, fetch, |page| ids.extend(page)).await.map(|()| (check, ids))
    };
    let reads: Vec<_> = Check::KNOWN.iter().copied().map(read).collect();
    let mut failed = BTreeMap::<_, Vec<Check>>::new();
    for (check, ids) in try_join_all(reads).await? {
        for id in ids {
            let checks = failed.entry(id).or_default();
            checks.push(check);
            checks.dedup();
        }
    }
    Ok(failed)
}
