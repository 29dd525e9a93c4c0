//! EC2's status checks.

use crate::open_set::open_set;

open_set! { growing
    /// A status check. One that fails is never proof of death: automatic recovery can bring the machine back.
    pub enum Check {
        /// The host beneath the instance.
        System = "system",
        /// The operating system answers on the network. A hung kubelet passes this.
        Instance = "instance",
        /// The attached volumes can be reached.
        Ebs = "ebs",
    }
}

/// The checks' names, as in "system and ebs".
pub(crate) fn in_words(checks: &[Check]) -> String {
    checks.iter().map(Check::as_str).collect::<Vec<_>>().join(" and ")
}
