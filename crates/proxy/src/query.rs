//! Recognising the queries whose replies may be repeated: those that mean exactly what a selector does.

use std::collections::BTreeMap;

use rollcall_core::network::{SecurityGroup, Selector, Subnet, Tags, Term};

const MAX_BYTES: usize = 16 << 10;

#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub enum Kind {
    Subnets,
    SecurityGroups,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Query {
    pub kind: Kind,
    pub selector: Selector,
    /// The same for requests that differ only in the order of their filters, as Karpenter's do.
    pub(crate) key: String,
}

#[derive(Default)]
struct Filter {
    name: String,
    values: Vec<String>,
}

impl Query {
    /// `None` for any other action, parameter or filter.
    pub fn parse(form: &[u8]) -> Option<Self> {
        if form.len() > MAX_BYTES {
            return None;
        }
        let mut fields = BTreeMap::new();
        for (name, value) in form_urlencoded::parse(form).into_owned() {
            if fields.insert(name, value).is_some() {
                return None;
            }
        }
        let kind = match fields.remove("Action")?.as_str() {
            "DescribeSubnets" => Kind::Subnets,
            "DescribeSecurityGroups" => Kind::SecurityGroups,
            _ => return None,
        };
        let (version, page_size) = (fields.remove("Version"), fields.remove("MaxResults"));
        let filters: Vec<Filter> = (1..).map_while(|n| take_filter(&mut fields, n)).collect();
        if filters.iter().flat_map(|filter| &filter.values).any(|value| is_in_doubt(value)) {
            return None;
        }
        let selector = Selector { terms: terms(kind, filters).filter(|_| fields.is_empty())? };
        match kind {
            Kind::Subnets => selector.check::<Subnet>().ok()?,
            Kind::SecurityGroups => selector.check::<SecurityGroup>().ok()?,
        }
        Some(Self { key: format!("{kind:?} {version:?} {page_size:?} {selector:?}"), kind, selector })
    }
}

fn take_filter(fields: &mut BTreeMap<String, String>, n: usize) -> Option<Filter> {
    let name = fields.remove(&format!("Filter.{n}.Name"))?;
    Some(Filter { name, values: (1..).map_while(|m| fields.remove(&format!("Filter.{n}.Value.{m}"))).collect() })
}

/// AWS's texts disagree on whether `?` may match nothing, and say little of escapes, empty values and bytes
/// that are not text. If EC2 matched more than a selector does, Rollcall could miss a change.
fn is_in_doubt(value: &str) -> bool {
    value.is_empty() || value.contains(['?', '\\', char::REPLACEMENT_CHARACTER])
}

/// EC2 ANDs filters and ORs a filter's values. A selector ORs terms and ANDs a term's tags.
fn terms(kind: Kind, mut filters: Vec<Filter>) -> Option<Vec<Term>> {
    if let [Filter { name, values }] = &mut filters[..] {
        values.sort();
        let each = |term: fn(String) -> Term| Some(values.iter().cloned().map(term).collect());
        match (kind, name.as_str()) {
            (Kind::Subnets, "subnet-id") | (Kind::SecurityGroups, "group-id") => {
                return each(|id| Term { id: Some(id), ..Term::default() });
            }
            (Kind::SecurityGroups, "group-name") => return each(|name| Term { name: Some(name), ..Term::default() }),
            _ => {}
        }
    }
    let mut tags = Tags::new();
    for Filter { name, values } in filters {
        let [value] = values.try_into().ok()?;
        let (key, pattern) = match name.strip_prefix("tag:") {
            Some(key) => (key.to_owned(), value),
            None if name == "tag-key" => (value, "*".to_owned()),
            None => return None,
        };
        // A selector's keys have no wildcards.
        if key.contains(['*', '?', '\\', char::REPLACEMENT_CHARACTER]) || tags.insert(key, pattern).is_some() {
            return None;
        }
    }
    Some(vec![Term { tags: Some(tags), ..Term::default() }])
}
