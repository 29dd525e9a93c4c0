//! The console output that was saved before an instance's repair.

use rollcall_core::{InstanceId, Span, console::Console};

use crate::{Table, TableError, item::Item, key::Key};

impl Table {
    /// DynamoDB can take days to delete what has expired, so its age is checked here.
    pub async fn console(&self, id: &InstanceId, lifetime: Span) -> Result<Option<Console>, TableError> {
        let saved =
            self.get(vec![Key::console(id)]).await?.pop().map_or(Ok(None), |item| item.body_unless_corrupt())?;
        Ok(saved.filter(|console: &Console| self.now().since(console.saved_at) <= lifetime))
    }

    pub async fn save_console(&self, id: &InstanceId, console: &Console, lifetime: Span) -> Result<(), TableError> {
        if self.console(id, lifetime).await?.is_some_and(|earlier| !console.supersedes(&earlier)) {
            return Ok(());
        }
        self.put(Item::new(Key::console(id), console).expiring(console.saved_at + lifetime)).await
    }
}
