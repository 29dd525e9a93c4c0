//! Telling a stack's own account and region from any other.

/// The account and region that a table describes. `None` accepts any.
#[derive(Debug, Clone, Default)]
pub struct Home {
    pub account: Option<String>,
    pub region: Option<String>,
}

impl Home {
    pub(crate) fn excludes(&self, account: Option<&str>, region: Option<&str>) -> bool {
        let differs = |own: &Option<String>, named| own.as_deref().zip(named).is_some_and(|(own, named)| own != named);
        differs(&self.account, account) || differs(&self.region, region)
    }

    /// Is this the ARN of something elsewhere? It must not be taken for a local instance that has the same ID.
    pub fn excludes_arn(&self, id: &str) -> bool {
        let id = id.trim().to_ascii_lowercase();
        matches!(id.split(':').collect::<Vec<_>>()[..], ["arn", _, _, region, account, _] if self.excludes(Some(account), Some(region)))
    }

    /// Is this a provider ID whose zone is in another region?
    pub fn excludes_zone(&self, id: &str) -> bool {
        let id = id.trim().to_ascii_lowercase();
        zone_in(&id).zip(self.region.as_deref()).is_some_and(|(zone, region)| !is_zone_of(region, zone))
    }
}

/// The zone in `aws:///ZONE/ID`.
pub(crate) fn zone_in(provider_id: &str) -> Option<&str> {
    let mut segments = provider_id.strip_prefix("aws://")?.split('/').filter(|segment| !segment.is_empty());
    segments.next().filter(|_| segments.next().is_some())
}

pub(crate) fn is_zone_of(region: &str, zone: &str) -> bool {
    zone.strip_prefix(region).is_some_and(|rest| !rest.starts_with(|c: char| c.is_ascii_digit()))
}
