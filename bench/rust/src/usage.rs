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
    /// Takes on all that has happened since the last charge. Returns the names of the series that got data.
    pub fn charge(&mut self, world: &World, reply: &Value) -> Vec<String> {
        let length = |value: &Value| f64::from(u32::try_from(value.to_string().len()).unwrap());
        self.invocations += 1.0;
        for call in world.table.take_calls() {
            *(if call.is_write() { &mut self.write_units } else { &mut self.read_units }) += call.units;
        }
        let metrics = world.take_metrics();
        self.metric_bytes += metrics.iter().map(length).sum::<f64>();
        self.reply_bytes += length(reply);
        metrics.iter().map(series).collect()
    }

    pub fn times(self, factor: f64) -> Self {
        Self {
            invocations: self.invocations * factor,
            read_units: self.read_units * factor,
            write_units: self.write_units * factor,
            metric_bytes: self.metric_bytes * factor,
            reply_bytes: self.reply_bytes * factor,
        }
    }
}

fn series(line: &Value) -> String {
    let parts = [&line["_aws"]["CloudWatchMetrics"][0]["Metrics"][0]["Name"], &line["Outcome"], &line["Cause"]];
    parts.into_iter().filter_map(Value::as_str).collect::<Vec<_>>().join("/")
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
