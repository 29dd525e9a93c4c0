//! CloudTrail's own files, whose records lack the envelope in which EventBridge delivers them.

use serde::{Deserialize, de::IgnoredAny};
use serde_json::{Value, json, value::RawValue};

/// A log file, or the output of `aws cloudtrail lookup-events`.
#[derive(Deserialize)]
struct Log<Record> {
    #[serde(rename = "Records", alias = "Events")]
    records: Vec<Record>,
}

pub(super) fn count(text: &str) -> usize {
    serde_json::from_str::<Log<IgnoredAny>>(text).map_or(0, |log| log.records.len())
}

/// The records of a log, or `None` if this is something else. An SQS batch has `Records` too.
pub(super) fn records(text: &str) -> Option<Vec<&RawValue>> {
    let Log { records } = serde_json::from_str(text).ok().filter(|_| text.starts_with('{'))?;
    let is_record =
        |first: &&RawValue| ["\"eventVersion\"", "\"CloudTrailEvent\""].iter().any(|key| first.get().contains(key));
    records.first().is_none_or(is_record).then_some(records)
}

/// A record as EventBridge would have sent it, or `None` for a call that terminates nothing. Any other
/// value comes back as it is.
pub(super) fn envelop(value: Value) -> Result<Option<Value>, serde_json::Error> {
    let record = value["CloudTrailEvent"].as_str().map(serde_json::from_str).transpose()?.unwrap_or(value);
    let Some(service) = record["eventSource"].as_str().and_then(|source| source.split('.').next()) else {
        return Ok(Some(record));
    };
    let is_wanted = record["eventName"].as_str().is_none_or(|name| name.starts_with("TerminateInstance"));
    Ok(is_wanted.then(|| {
        json!({
            "source": format!("aws.{service}"),
            "detail-type": "AWS API Call via CloudTrail",
            "account": record["recipientAccountId"],
            "region": record["awsRegion"],
            "time": record["eventTime"],
            "detail": record,
        })
    }))
}
