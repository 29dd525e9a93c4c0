//! Each cluster's count of repairs.

use rollcall_core::repair::Budget;

use crate::{
    Table, TableError,
    item::{Expect, Item, number},
    key::Key,
    retry::{pause, pauses},
    schema::VERSION,
};

const MAX_ATTEMPTS: usize = 20;

impl Table {
    pub async fn budget(&self, cluster: &str) -> Result<Budget, TableError> {
        Ok(self.read_budget(cluster).await?.0)
    }

    /// Applies `change` as if nobody else were writing: after a lost race it is called again on the winner's budget.
    pub async fn change_budget<T>(&self, cluster: &str, change: impl Fn(&mut Budget) -> T) -> Result<T, TableError> {
        for wait in pauses(MAX_ATTEMPTS) {
            let (mut budget, item) = self.read_budget(cluster).await?;
            let outcome = change(&mut budget);
            let version = item.as_ref().and_then(|item| item.number::<u32>(VERSION).ok()).map_or(0, u64::from) + 1;
            let changed = Item::new(Key::budget(cluster), &budget).with(VERSION, number(version));
            if self.commit(vec![(changed, Expect::unchanged(item.as_ref()))]).await? {
                return Ok(outcome);
            }
            pause(wait).await;
        }
        Err(TableError::Contended)
    }

    async fn read_budget(&self, cluster: &str) -> Result<(Budget, Option<Item>), TableError> {
        let Some(item) = self.get(vec![Key::budget(cluster)]).await?.pop() else { return Ok(Default::default()) };
        Ok((item.body_unless_corrupt()?.unwrap_or_else(|| Budget::lost(self.now())), Some(item)))
    }
}
