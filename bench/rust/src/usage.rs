//! The quantities that AWS charges for.

use std::ops::AddAssign;

use rollcall_testkit::World;
use serde_json::Value;

#[derive(Default, Clone, Copy)]
pub struct Usage {
    pub invocations: f64,
    pub read_units: f64,
    pub write_units: f64,
    pub metric_bytes: f64,
    pub reply_bytes: f64,
}

impl Usage {
    /// Takes on all that has happened since the last charge.
    pub fn charge(&mut self, world: &World, reply: &Value) {
        let length = |value: &Value| f64::from(u32::try_from(value.to_string().len()).unwrap());
        self.invocations += 1.0;
        for call in world.table.take_calls() {
            *(if call.is_write() { &mut self.write_units } else { &mut self.read_units }) += call.units;
        }
        self.metric_bytes += world.take_metrics().iter().map(length).sum::<f64>();
        self.reply_bytes += length(reply);
    }
}

impl AddAssign for Usage {
    fn add_assign(&mut self, more: Self) {
        self.invocations += more.invocations;
        self.read_units += more.read_units;
        self.write_units += more.write_units;
        self.metric_bytes += more.metric_bytes;
        self.reply_bytes += more.reply_bytes;
    }
}
