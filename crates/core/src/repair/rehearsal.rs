//! Saying for many instances at once what a request for each one's repair would meet. It changes nothing.

use std::collections::BTreeMap;

use super::{Books, Desk, Method, RepairRefusal, Repairer};
use crate::api::{PlannedRepair, RehearsalReply, RepairAction, RepairRequest};

impl<B: Books, T: Repairer> Desk<'_, B, T> {
    /// Each is weighed as if it were the only one. IAM sees only tags, so it is tried once for each set of them.
    pub async fn rehearse(&self, repairs: &[PlannedRepair]) -> Result<RehearsalReply, B::Error> {
        let ids: Vec<_> = repairs.iter().map(|repair| repair.id.clone()).collect();
        let (situations, budget) = (self.situations(&ids).await?, self.books.budget(self.cluster).await?);
        let (mut tried, mut refused) = (BTreeMap::new(), Vec::new());
        for (PlannedRepair { id, action, pool }, situation) in repairs.iter().zip(&situations) {
            let request = RepairRequest { pool: pool.clone(), ..RepairRequest::default() };
            let spend = |()| budget.clone().spend(id, &request, self.policy.per_hour, self.books.now()).map(drop);
            let mut verdict = self.check(*action, situation).and_then(spend);
            if let (Ok(()), Ok(Some(target))) = (verdict, &situation.target) {
                let method = if *action == RepairAction::Reboot { Method::Reboot } else { Method::CutPower };
                verdict = match tried.get(&(action, &target.iam_tags)) {
                    Some(&earlier) => earlier,
                    None => self.judge(&self.ec2.call(id, method, true).await),
                };
                // Anything else is about this one instance.
                if matches!(verdict, Ok(()) | Err(RepairRefusal::Denied | RepairRefusal::Ec2Failed)) {
                    tried.insert((action, &target.iam_tags), verdict);
                }
            }
            refused.push(verdict.err());
        }
        Ok(RehearsalReply { refused, earlier: budget.earlier(self.books.now()).collect() })
    }
}
