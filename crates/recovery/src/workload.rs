//! The pods that must not all be taken at once, and the Nodes that may be about to take some.

use rollcall_core::InstanceId;

use crate::pod::Pod;

/// The pods of one PodDisruptionBudget, or of a StatefulSet that has none.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Workload {
    /// Its kind, namespace and name.
    pub name: String,
    /// How many pods it should have, and how many of those it can spare.
    pub wanted: usize,
    pub spare: usize,
    pub members: Vec<Pod>,
}

/// A Node that is silent or ailing.
#[derive(Debug, Clone)]
pub struct Troubled {
    pub instance: Option<InstanceId>,
    /// Nothing but time and its turn is known to stand before its repair.
    pub is_in_line: bool,
}
