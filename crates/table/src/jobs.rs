//! What each scheduled job remembers between runs.

use aws_sdk_dynamodb::{
    operation::put_item::{PutItemError, builders::PutItemFluentBuilder},
    types::AttributeValue,
};
use rollcall_core::{Time, schedule::Schedule};
use serde::{Deserialize, Serialize, de::DeserializeOwned};

use crate::{
    Table, TableError,
    item::{Expect, Item, number},
    key::Key,
    schema::VERSION,
};

#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub struct Job<S> {
    #[serde(skip)]
    name: &'static str,
    /// Counts saves. Each is conditional on the one before, which is what makes the lease exclusive.
    #[serde(skip)]
    version: u64,
    /// What was saved could not be read, so this is as new.
    #[serde(skip)]
    pub was_corrupt: bool,
    pub schedule: Schedule,
    pub leased_until: Option<Time>,
    pub state: S,
}

impl<S> Job<S> {
    pub fn version(&self) -> u64 {
        self.version
    }
}

fn job_key(name: &str) -> Key {
    Key::new("jobs", name)
}

impl Table {
    /// A job as last saved, or as new.
    pub async fn job<S: DeserializeOwned + Default>(&self, name: &'static str) -> Result<Job<S>, TableError> {
        let Some(item) = self.get(vec![job_key(name)]).await?.pop() else { return Ok(Job { name, ..Job::default() }) };
        let saved = item.body_unless_corrupt()?.unwrap_or_else(|| Job { was_corrupt: true, ..Job::default() });
        Ok(Job { name, version: item.number(VERSION).unwrap_or_default(), ..saved })
    }

    /// Saves a job. Returns `false` if somebody else has saved it since it was read.
    pub async fn save_job<S: Serialize>(&self, job: &mut Job<S>) -> Result<bool, TableError> {
        let is_saved = self.put_after(job.version, Item::new(job_key(job.name), job)).await?;
        job.version += u64::from(is_saved);
        Ok(is_saved)
    }

    /// Writes an item's next version, at half a transaction's price. Returns `false` if somebody else already has.
    pub(crate) async fn put_after(&self, version: u64, item: Item) -> Result<bool, TableError> {
        // If a reply is lost and the SDK sends the write again, the token lets it know its own.
        let token = number(fastrand::u64(..));
        let saved = self
            .put_request(item.with(VERSION, number(version + 1)).with("token", token.clone()))
            .condition_expression("NOT attribute_type(#version, :number) OR #version = :version OR #token = :token")
            .expression_attribute_names("#version", VERSION)
            .expression_attribute_names("#token", "token")
            .expression_attribute_values(":version", number(version))
            .expression_attribute_values(":number", AttributeValue::S("N".to_owned()))
            .expression_attribute_values(":token", token)
            .send()
            .await;
        match saved {
            Ok(_) => Ok(true),
            Err(error) if error.as_service_error().is_some_and(PutItemError::is_conditional_check_failed_exception) => {
                Ok(false)
            }
            Err(error) => Err(TableError::request("PutItem")(error)),
        }
    }

    /// For items whose latest write may always stand. It fails only if a later release has written the item.
    pub(crate) async fn put(&self, item: Item) -> Result<(), TableError> {
        let (condition, names, values) = Expect::OwnFormat.into_parts();
        let request = self.put_request(item).set_condition_expression(condition).set_expression_attribute_names(names);
        request.set_expression_attribute_values(values).send().await.map(drop).map_err(TableError::request("PutItem"))
    }

    fn put_request(&self, item: Item) -> PutItemFluentBuilder {
        self.client.put_item().table_name(&*self.name).set_item(Some(item.0))
    }
}
