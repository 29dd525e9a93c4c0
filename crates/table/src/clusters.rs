//! What is kept for each cluster: its budget of repairs, and its digest for the alarm topic.

use std::collections::BTreeMap;

use rollcall_core::{bulletin::Digest, repair::Budget};
use serde::{Serialize, de::DeserializeOwned};

use crate::{
    Table, TableError,
    item::{Expect, Item},
    key::{BUDGETS, DIGESTS, Key},
    read::all_pages,
    retry::{MAX_RACES, pause, pauses},
    schema::SORT,
};

impl Table {
    pub async fn budget(&self, cluster: &str) -> Result<Budget, TableError> {
        let item = self.get(vec![Key::new(BUDGETS, cluster)]).await?.pop();
        item.map_or(Ok(Budget::default()), |item| Ok(item.body_unless_corrupt()?.unwrap_or(Budget::lost(self.now()))))
    }

    /// By cluster. One that cannot be read counts as used up.
    pub async fn budgets(&self) -> Result<BTreeMap<String, Budget>, TableError> {
        let all = self.of_each_cluster(BUDGETS).await?.into_iter();
        Ok(all.map(|(cluster, budget)| (cluster, budget.unwrap_or(Budget::lost(self.now())))).collect())
    }

    pub async fn change_budget<T>(&self, cluster: &str, change: impl Fn(&mut Budget) -> T) -> Result<T, TableError> {
        self.change(Key::new(BUDGETS, cluster), Budget::lost(self.now()), change).await
    }

    pub async fn clusters_with_a_digest_due(&self) -> Result<Vec<String>, TableError> {
        let is_due = |digest: Digest| digest.is_due(self.now());
        let all = self.of_each_cluster(DIGESTS).await?.into_iter();
        Ok(all.filter_map(|(cluster, digest)| digest.is_some_and(is_due).then_some(cluster)).collect())
    }

    pub async fn change_digest<T>(&self, cluster: &str, change: impl Fn(&mut Digest) -> T) -> Result<T, TableError> {
        self.change(Key::new(DIGESTS, cluster), Digest::default(), change).await
    }

    async fn of_each_cluster<B: DeserializeOwned>(
        &self,
        partition: &str,
    ) -> Result<Vec<(String, Option<B>)>, TableError> {
        all_pages(self.query(partition.to_owned()), |item| Some((item.text(SORT).to_owned(), item.body().ok()))).await
    }

    /// Applies `change` as if nobody else were writing: after a lost race it is called again on the winner's body.
    async fn change<B, T>(&self, key: Key, if_corrupt: B, change: impl Fn(&mut B) -> T) -> Result<T, TableError>
    where
        B: Clone + Default + PartialEq + Serialize + DeserializeOwned,
    {
        for wait in pauses(MAX_RACES) {
            let item = self.get(vec![key.clone()]).await?.pop();
            let stored = item.as_ref().map_or(Ok(Some(B::default())), Item::body_unless_corrupt)?;
            let mut body = stored.as_ref().unwrap_or(&if_corrupt).clone();
            let outcome = change(&mut body);
            let put = (Item::new(key.clone(), &body).succeeding(item.as_ref()), Expect::unchanged(item.as_ref()));
            if stored == Some(body) || self.commit(vec![put]).await? {
                return Ok(outcome);
            }
            pause(wait).await;
        }
        Err(TableError::Contended)
    }
}
