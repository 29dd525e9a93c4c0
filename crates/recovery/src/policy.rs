//! What the owner has asked for.

use crate::pool::Pools;

/// What is switched on beyond observing.
#[derive(Debug, Clone, Copy, Default)]
#[expect(clippy::struct_excessive_bools, reason = "they are switches")]
pub struct Levels {
    pub autoscaler: bool,
    pub fence: bool,
    pub fence_unlisted: bool,
    pub fence_stopped: bool,
    pub repair: bool,
}

#[derive(Debug, Clone)]
pub struct Policy {
    pub levels: Levels,
    pub max_fencing: usize,
    pub pools: Pools,
}
