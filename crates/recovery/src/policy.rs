//! What the owner has asked for.

use crate::{levels::Levels, pool::Pools};

#[derive(Debug, Clone)]
pub struct Policy {
    pub levels: Levels,
    pub max_fencing: usize,
    pub pools: Pools,
}
