//! The table's shape. A test holds `template.yaml` to it.

use aws_sdk_dynamodb::{
    error::BuildError,
    operation::create_table::{CreateTableError, builders::CreateTableInputBuilder},
    types::{
        AttributeDefinition, BillingMode, KeySchemaElement, KeyType, LocalSecondaryIndex, Projection, ProjectionType,
        ScalarAttributeType, TimeToLiveSpecification,
    },
};

use crate::{Table, TableError};

pub(crate) const PARTITION: &str = "pk";
pub(crate) const SORT: &str = "sk";
pub(crate) const FORMAT: &str = "format";
pub(crate) const VERSION: &str = "version";
pub(crate) const BODY: &str = "body";
pub(crate) const HISTORY: &str = "history";
pub(crate) const PREVIOUS: &str = "previous";
pub(crate) const LATEST: &str = "latest";
pub(crate) const EXPIRES: &str = "expires";

/// An index and its sort key: `live` or `gone`, the cluster, and the ID. It is local rather than
/// global because only a local index can be read with strong consistency.
pub(crate) const STANDING: &str = "standing";

fn definition() -> Result<CreateTableInputBuilder, BuildError> {
    let keys = |sort| -> Result<_, BuildError> {
        let key = |name, kind| KeySchemaElement::builder().attribute_name(name).key_type(kind).build();
        Ok(Some(vec![key(PARTITION, KeyType::Hash)?, key(sort, KeyType::Range)?]))
    };
    let attributes = [PARTITION, SORT, STANDING]
        .map(|name| AttributeDefinition::builder().attribute_name(name).attribute_type(ScalarAttributeType::S).build());
    let without_history = Projection::builder()
        .projection_type(ProjectionType::Include)
        .non_key_attributes(FORMAT)
        .non_key_attributes(BODY);
    let index = LocalSecondaryIndex::builder()
        .index_name(STANDING)
        .set_key_schema(keys(STANDING)?)
        .projection(without_history.build());
    Ok(CreateTableInputBuilder::default()
        .billing_mode(BillingMode::PayPerRequest)
        .set_attribute_definitions(Some(attributes.into_iter().collect::<Result<_, _>>()?))
        .set_key_schema(keys(SORT)?)
        .local_secondary_indexes(index.build()?))
}

impl Table {
    /// Creates the table on a local engine, unless it is there already.
    pub async fn create(&self) -> Result<(), TableError> {
        let definition = definition().map_err(TableError::request("CreateTable"))?;
        match definition.table_name(&*self.name).send_with(&self.client).await {
            Err(error) if error.as_service_error().is_some_and(CreateTableError::is_resource_in_use_exception) => {
                return Ok(());
            }
            created => created.map_err(TableError::request("CreateTable"))?,
        };
        let expiry = TimeToLiveSpecification::builder().attribute_name(EXPIRES).enabled(true).build();
        self.client
            .update_time_to_live()
            .table_name(&*self.name)
            .time_to_live_specification(expiry.map_err(TableError::request("UpdateTimeToLive"))?)
            .send()
            .await
            .map_err(TableError::request("UpdateTimeToLive"))?;
        Ok(())
    }
}
