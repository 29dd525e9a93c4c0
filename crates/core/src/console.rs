//! The end of a machine's console output, saved before its repair, and what can be recognised there.

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::{Span, Time, text::escape};

const MAX_BYTES: usize = 16 << 10;

/// The kernel's own limit is 15.
const MAX_PROCESS_CHARS: usize = 32;

/// A termination can follow a reboot for this long.
const SAME_TROUBLE: Span = Span::hours(6);

/// The words that the kernel prints, what they mean, and the marks around the process that it names.
type Sign = (&'static str, &'static str, Option<(&'static str, char)>);

/// A container that passes its own limit gives "Memory cgroup out of memory", and harms no machine.
const SIGNS: [Sign; 5] = [
    ("Out of memory: Kill", "out of memory: killed", Some(("(", ')'))),
    ("Kernel panic", "kernel panic", None),
    ("blocked for more than", "hung task:", Some(("task ", ':'))),
    ("No space left on device", "disk full", None),
    ("I/O error", "I/O error", None),
];

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub struct Console {
    /// The cluster that asked for the repair.
    pub cluster: String,
    pub saved_at: Time,
    /// What was recognised. Only this goes into records and notifications.
    #[schema(required)]
    pub finding: Option<String>,
    /// Its last 16 KiB. It can hold secrets, and characters that drive a terminal.
    pub text: String,
}

impl Console {
    /// `None` if the machine has printed nothing.
    pub fn new(cluster: &str, output: &str, saved_at: Time) -> Option<Self> {
        let text = &output[output.ceil_char_boundary(output.len().saturating_sub(MAX_BYTES))..];
        let findings: Vec<_> = SIGNS.into_iter().filter_map(|sign| find(sign, text)).collect();
        let finding = (!findings.is_empty()).then(|| findings.join("; "));
        (!text.trim().is_empty()).then(|| Self {
            cluster: cluster.to_owned(),
            saved_at,
            finding,
            text: text.to_owned(),
        })
    }

    /// The boot that follows a reboot must not push out the evidence of the hang.
    pub fn supersedes(&self, earlier: &Self) -> bool {
        self.finding.is_some() || earlier.finding.is_none() || !earlier.is_recent(self.saved_at)
    }

    pub fn is_recent(&self, now: Time) -> bool {
        now.since(self.saved_at) <= SAME_TROUBLE
    }
}

fn find((words, meaning, marks): Sign, text: &str) -> Option<String> {
    let line = text.lines().rfind(|line| line.contains(words))?;
    let process = marks.and_then(|(before, after)| line.split_once(before)?.1.split_once(after));
    Some(match process.map(|(name, _)| name).filter(|name| name.chars().count() <= MAX_PROCESS_CHARS) {
        Some(name) => format!("{meaning} {}", escape(name)),
        None => meaning.split(':').take(1).collect(),
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    fn finding(output: &str) -> Option<String> {
        Console::new("prod", output, Time::default())?.finding
    }

    #[test]
    fn each_sign_is_named_with_its_latest_process() {
        for (output, found) in [
            (
                "Out of memory: Killed process 1 (sh)\r\nOut of memory: Killed process 7 (java) x",
                "out of memory: killed java",
            ),
            ("Out of memory: Kill process 7 (\u{1b}[2J) score 9", "out of memory: killed \\u{1b}[2J"),
            ("Out of memory: Killed process 7 (password=0123456789012345678901234567890)", "out of memory"),
            ("INFO: task containerd:812 blocked for more than 120 seconds.", "hung task: containerd"),
            ("I/O error, dev nvme0n1\nKernel panic - not syncing: secret", "kernel panic; I/O error"),
            ("journald: Failed to write: No space left on device", "disk full"),
        ] {
            assert_eq!(finding(output).as_deref(), Some(found));
        }
    }

    #[test]
    fn a_containers_own_limit_and_what_has_scrolled_away_are_no_findings() {
        assert_eq!(finding("Memory cgroup out of memory: Killed process 7 (java)"), None);
        assert_eq!(finding(&format!("Kernel panic\n{}", "日".repeat(6000))), None);
    }
}
