//! What is switched on beyond observing.

#[derive(Debug, Clone, Copy, Default)]
#[expect(clippy::struct_excessive_bools, reason = "they are switches")]
pub struct Levels {
    pub autoscaler: bool,
    pub fence: bool,
    pub fence_unlisted: bool,
    pub fence_stopped: bool,
    pub repair: bool,
}
