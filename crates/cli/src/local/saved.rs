//! Splitting a file of saved events into events, each with its line.

use serde::de::IgnoredAny;
use serde_json::{Value, value::RawValue};

use super::{MAX_PAYLOAD_BYTES, cloud_trail};

pub(super) const MAX_EVENTS: usize = 200_000;

/// The line on which an event starts, and its text or what is wrong with its JSON.
pub(super) type Saved<'a> = (usize, Result<&'a str, String>);

/// Reads any run of objects, arrays of objects and CloudTrail logs, which covers JSON Lines. After broken
/// JSON it goes on at the next line that opens a value in its first column. It is `None` past [`MAX_EVENTS`].
pub(super) fn split(text: &str) -> Option<Vec<Saved<'_>>> {
    // Parts are asked about in order, so each line's end is counted once.
    let (mut line_ends, mut line) = (text.match_indices('\n').peekable(), 1);
    let mut line_of = |part: &str| {
        while line_ends.next_if(|&(end, _)| end < part.as_ptr().addr() - text.as_ptr().addr()).is_some() {
            line += 1;
        }
        line
    };

    let mut saved = Vec::new();
    let mut rest = text;
    // A cut value swallows the lines after it. Once that has failed, each of those is read by itself,
    // or a file of cut lines would be read again from every one.
    let mut swallowed_until = 0;
    loop {
        rest = rest.trim_start_matches(|c: char| c.is_whitespace() || c == ',');
        let candidate =
            if line_of(rest) < swallowed_until { &rest[..rest.len() - next_value(rest).len()] } else { rest };
        match serde_json::Deserializer::from_str(candidate).into_iter::<&RawValue>().next() {
            _ if saved.len() > MAX_EVENTS => return None,
            None => return Some(saved),
            Some(Ok(value)) if count(value.get()) > MAX_EVENTS => return None,
            Some(Ok(value)) => {
                let events = serde_json::from_str(value.get()).ok().or_else(|| cloud_trail::records(value.get()));
                let events = events.unwrap_or_else(|| vec![value]).into_iter();
                saved.extend(events.map(|event| (line_of(event.get()), Ok(event.get()))));
                rest = &rest[value.get().len()..];
            }
            Some(Err(error)) => {
                saved.push((line_of(rest), Err(describe(&error, line_of(rest)))));
                swallowed_until = swallowed_until.max(line_of(rest) + error.line());
                rest = next_value(rest);
            }
        }
    }
}

/// The items of an array or a log. Counting them takes no memory, which listing them does.
fn count(text: &str) -> usize {
    serde_json::from_str::<Vec<IgnoredAny>>(text).map_or_else(|_| cloud_trail::count(text), |items| items.len())
}

/// An event as the ingest function takes it, or `None` for a CloudTrail record of some other call.
pub(super) fn parse(text: &str, line: usize) -> Result<Option<Value>, String> {
    if text.len() > MAX_PAYLOAD_BYTES {
        return Err(format!("it is over the limit of {} MiB for an event", MAX_PAYLOAD_BYTES >> 20));
    }
    serde_json::from_str(text).and_then(cloud_trail::envelop).map_err(|error| describe(&error, line))
}

/// The text from the next line that opens a value in its first column.
fn next_value(text: &str) -> &str {
    let mut next_lines = text.match_indices('\n').map(|(end, _)| &text[end + 1..]);
    next_lines.find(|line| line.starts_with(['{', '['])).unwrap_or(&text[text.len()..])
}

/// The parser counts lines from the start of the value, not of the file.
fn describe(error: &serde_json::Error, first_line: usize) -> String {
    let text = error.to_string();
    let problem = text.rsplit_once(" at line ").map_or(text.as_str(), |(problem, _)| problem);
    format!("not JSON: {problem} at line {} column {}", first_line + error.line().saturating_sub(1), error.column())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn lines(text: &str) -> Vec<(usize, bool)> {
        split(text).unwrap().into_iter().map(|(line, event)| (line, event.is_ok())).collect()
    }

    #[test]
    fn each_event_knows_its_line() {
        assert_eq!(lines("\n{\n}\n\n[\n {},\n {}\n]\n{} {}"), [(2, true), (6, true), (7, true), (9, true), (9, true)]);
    }

    #[test]
    fn too_many_events_are_refused_in_each_form() {
        let items = "0,".repeat(MAX_EVENTS) + "0";
        for text in [format!("[{items}]"), format!("{{\"Records\":[{items}]}}"), "{}\n".repeat(MAX_EVENTS + 1)] {
            assert!(split(&text).is_none());
        }
    }

    #[test]
    fn a_broken_line_does_not_swallow_the_next() {
        assert_eq!(
            lines("{}\n{\"cut\":\n{}\nnonsense\n{}\n"),
            [(1, true), (2, false), (3, true), (4, false), (5, true)]
        );
    }
}
