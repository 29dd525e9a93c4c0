//! Whether trouble is the rule rather than the exception.

use std::collections::{BTreeMap, BTreeSet};

use rollcall_core::{Facts, State, silence::is_outage};

use crate::node::Node;

/// Machines that can fail together. Those of a pool or a group share a role and a network.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, strum::Display)]
#[strum(serialize_all = "lowercase")]
pub enum Scope {
    Zone,
    Cluster,
    Pool,
    Group,
}

/// The scopes, with their names, in which too many machines are silent or ailing.
#[derive(Debug, Default)]
pub struct Outages(BTreeSet<(Scope, String)>);

fn scopes<'a>(node: &'a Node, facts: Option<&'a Facts>) -> impl Iterator<Item = (Scope, &'a str)> {
    let (pool, group) = facts.map_or((None, None), |facts| (facts.pool.as_deref(), facts.group.as_deref()));
    let names = [node.machine.zone(), Some(""), node.pool.as_deref().or(pool), group];
    [Scope::Zone, Scope::Cluster, Scope::Pool, Scope::Group]
        .into_iter()
        .zip(names)
        .filter_map(|(it, name)| Some((it, name?)))
}

/// For each scope, how many of its machines are in trouble, and how many it has.
pub struct Tallies<'a>(BTreeMap<(Scope, &'a str), (usize, usize)>);

impl<'a> Tallies<'a> {
    /// Only EC2 machines that are on count, each once. Fargate Nodes would dilute an outage, and parked ones feed it.
    pub fn survey(nodes: impl Iterator<Item = (&'a Node, Option<&'a Facts>)>) -> Self {
        let mut machines = BTreeMap::new();
        for (node, facts) in nodes {
            // One whose answer has yet to come may be on. One that Rollcall has never seen is likely long gone.
            let is_on = facts.is_none_or(|facts| facts.state.as_ref().map_or(node.is_ready(), State::is_running));
            if let Some(id) = node.instance.as_ref().filter(|_| is_on) {
                machines.entry(id).or_insert((node, facts, true)).2 &= node.is_troubled();
            }
        }
        let mut tallies = BTreeMap::<_, (usize, usize)>::new();
        for (node, facts, is_troubled) in machines.into_values() {
            for scope in scopes(node, facts) {
                let (troubled, all) = tallies.entry(scope).or_default();
                (*troubled, *all) = (*troubled + usize::from(is_troubled), *all + 1);
            }
        }
        Self(tallies)
    }

    pub fn outages(&self) -> Outages {
        self.among(self.0.keys().copied(), 0)
    }

    /// Those that would be around a Node if it were in trouble too.
    pub(crate) fn outages_with(&self, node: &'a Node, facts: Option<&'a Facts>) -> Outages {
        self.among(scopes(node, facts), usize::from(!node.is_troubled()))
    }

    fn among(&self, scopes: impl Iterator<Item = (Scope, &'a str)>, more: usize) -> Outages {
        let is_out = |scope: &_| self.0.get(scope).is_some_and(|&(troubled, all)| is_outage(troubled + more, all));
        Outages(scopes.filter(is_out).map(|(scope, name)| (scope, name.to_owned())).collect())
    }
}

impl Outages {
    pub(crate) fn around(&self, node: &Node, facts: Option<&Facts>) -> Option<Scope> {
        let is_out = |&(scope, name): &(Scope, &str)| self.0.iter().any(|out| (out.0, &*out.1) == (scope, name));
        scopes(node, facts).find(is_out).map(|(scope, _)| scope)
    }
}
