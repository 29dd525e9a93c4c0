//! From the flags, and the file that repeats them, to a list of targets.

use std::path::Path;

use anyhow::{Context, Result, anyhow, ensure};
use clap::{Args, Command, FromArgMatches};
use indexmap::IndexSet;
use rollcall_process::input;

use super::Target;
use crate::{
    args::{Choice, Names},
    output,
};

const MAX_FILE_MIB: u64 = 1;
const MAX_LINE_BYTES: usize = 4096;
const MAX_TARGETS: usize = 1000;

impl Choice {
    /// At least one target, each once, in the order given.
    pub fn targets(&self) -> Result<Vec<Target>> {
        let mut targets = IndexSet::new();
        if !self.names.is_empty() || self.targets.is_empty() {
            add(&mut targets, &self.names, &Names::default())?;
        }
        for path in &self.targets {
            let text = input::read_file(path, MAX_FILE_MIB)?;
            add_lines(&mut targets, path, &text, &self.names)?;
        }
        Ok(targets.into_iter().collect())
    }

    /// For a command that cannot merge.
    pub fn only_target(&self) -> Result<Target> {
        let mut targets = self.targets()?;
        ensure!(targets.len() == 1, "this command takes one target, and {} were given", targets.len());
        Ok(targets.remove(0))
    }
}

impl Names {
    fn is_empty(&self) -> bool {
        self.endpoint.is_empty() && self.stack.is_empty()
    }

    /// Each profile with each region. Where it names none of one, it takes those of `defaults`.
    pub fn places(&self, defaults: &Self) -> Result<Vec<Target>> {
        let choose = |own: &[String], default: &[String]| match if own.is_empty() { default } else { own } {
            [] => vec![None],
            names => names.iter().cloned().map(Some).collect(),
        };
        let (profiles, regions) = (choose(&self.profile, &defaults.profile), choose(&self.region, &defaults.region));
        check_count(profiles.len() * regions.len())?;
        let place = |profile: &Option<String>, region| Target { profile: profile.clone(), region, ..Target::default() };
        Ok(profiles.iter().flat_map(|profile| regions.iter().map(|region| place(profile, region.clone()))).collect())
    }
}

fn check_count(count: usize) -> Result<()> {
    ensure!(count <= MAX_TARGETS, "there are more than {MAX_TARGETS} targets");
    Ok(())
}

fn add(targets: &mut IndexSet<Target>, names: &Names, defaults: &Names) -> Result<()> {
    let places = names.places(defaults)?;
    check_count(places.len() * names.stack.len().max(names.endpoint.len()))?;
    let mut wanted = Vec::new();
    if names.stack.is_empty() {
        ensure!(
            places.len() == 1,
            "several profiles or regions need --stack; to give each endpoint its own, use --targets"
        );
        let at = |endpoint| Target { endpoint, ..places[0].clone() };
        wanted.extend(names.endpoint.iter().cloned().map(Some).map(at));
        wanted.extend(names.is_empty().then(|| at(std::env::var("ROLLCALL_ENDPOINT").ok())));
    } else if !names.endpoint.is_empty() {
        output::warn("--stack is used instead of --endpoint; to ask both, give each a line in --targets");
    }
    for stack in &names.stack {
        wanted.extend(places.iter().map(|place| Target { stack: Some(stack.clone()), ..place.clone() }));
    }
    targets.extend(wanted);
    check_count(targets.len())
}

/// A bad line fails the whole file, since leaving it out would make a total look complete.
fn add_lines(targets: &mut IndexSet<Target>, path: &Path, text: &str, defaults: &Names) -> Result<()> {
    let mut parser = Names::augment_args(Command::new("").no_binary_name(true).disable_help_flag(true));
    let mut is_empty = true;
    for (number, line) in (1..).zip(text.lines()) {
        let added =
            parse_line(&mut parser, line).and_then(|names| names.map(|it| add(targets, &it, defaults)).transpose());
        is_empty &= added.with_context(|| format!("cannot read {}, line {number}", path.display()))?.is_none();
    }
    ensure!(!is_empty, "{} names no target; `rollcall discover` writes such a file", path.display());
    Ok(())
}

/// `None` for a blank line or a comment.
fn parse_line(parser: &mut Command, line: &str) -> Result<Option<Names>> {
    ensure!(line.len() <= MAX_LINE_BYTES, "it is over the limit of {MAX_LINE_BYTES} bytes");
    // Text that is pasted from a page can have no-break spaces.
    let words = shlex::split(&line.replace(char::is_whitespace, " ")).context("a quote is not closed")?;
    if words.is_empty() {
        return Ok(None);
    }
    let matches = parser.try_get_matches_from_mut(words).map_err(|error| {
        let problem = error.to_string().lines().next().unwrap_or_default().trim_start_matches("error: ").to_owned();
        anyhow!("{problem}; a line holds flags, as in `--stack rollcall --profile prod --region us-east-1`")
    })?;
    let names = Names::from_arg_matches(&matches)?;
    ensure!(!names.is_empty(), "it has neither --stack nor --endpoint");
    ensure!(names.stack.is_empty() || names.endpoint.is_empty(), "give --stack and --endpoint a line each");
    ensure!(!names.endpoint.contains(&String::new()), "--endpoint is empty");
    Ok(Some(names))
}
