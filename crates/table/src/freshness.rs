//! When sweeps last compared the table with AWS, as a whole and zone by zone.

use std::collections::{BTreeMap, HashMap};

use rollcall_core::Time;

use crate::{Table, TableError, item::Item, key::Key};

#[derive(Debug, Clone, Default)]
pub struct SweepTimes {
    /// The end of the last complete sweep.
    pub swept_at: Option<Time>,
    /// When an incomplete sweep last read the whole of each zone.
    pub zones: BTreeMap<String, Time>,
}

impl SweepTimes {
    /// An item that is missing or unreadable makes nothing fresh.
    pub(crate) fn among(items: &HashMap<Key, Item>) -> Self {
        Self {
            swept_at: items.get(&Key::swept()).and_then(|item| item.body().ok()),
            zones: items.get(&Key::zones()).and_then(|item| item.body().ok()).unwrap_or_default(),
        }
    }
}

impl Table {
    pub async fn swept_at(&self) -> Result<Option<Time>, TableError> {
        Ok(self.entries(&[]).await?.swept_at)
    }

    pub async fn sweep_times(&self) -> Result<SweepTimes, TableError> {
        self.visit([], |_, _| ()).await
    }

    /// Records that a sweep has just completed.
    pub async fn set_swept_at(&self, at: Time) -> Result<(), TableError> {
        self.put(Item::new(Key::swept(), &at)).await
    }

    /// See [`SweepTimes::zones`].
    pub async fn set_zones_swept_at(&self, zones: &BTreeMap<String, Time>) -> Result<(), TableError> {
        self.put(Item::new(Key::zones(), zones)).await
    }
}
