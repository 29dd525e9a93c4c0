//! Reading a text file as people save it.

use std::{fs::File, io::Read, path::Path};

use anyhow::{Context, Result, bail, ensure};
use flate2::read::MultiGzDecoder;

pub fn read_file(path: &Path, max_mib: u64) -> Result<String> {
    let read = || {
        let file = File::open(path)?;
        check_size(file.metadata()?.len(), max_mib)?;
        // CloudTrail delivers its logs so.
        if path.extension().is_some_and(|extension| extension.eq_ignore_ascii_case("gz")) {
            return read_text(MultiGzDecoder::new(file), max_mib);
        }
        read_text(file, max_mib)
    };
    read().with_context(|| format!("cannot read {}", path.display()))
}

/// UTF-8, or UTF-16 with a byte-order mark. Every line of the result ends in `\n`.
pub fn read_text(source: impl Read, max_mib: u64) -> Result<String> {
    let mut bytes = Vec::new();
    source.take((max_mib << 20) + 1).read_to_end(&mut bytes)?;
    check_size(bytes.len() as u64, max_mib)?;

    let (text, encoding, is_damaged) = encoding_rs::UTF_8.decode(&bytes);
    ensure!(!text.contains('\0'), "it has NUL bytes, as UTF-16 with no byte-order mark does; save the file as UTF-8");
    if is_damaged {
        let line = 1 + text.chars().take_while(|&c| c != char::REPLACEMENT_CHARACTER).filter(|&c| c == '\n').count();
        bail!("line {line} is not valid {}; save the file as UTF-8", encoding.name());
    }
    // Joining files with `cat` leaves their marks in the middle.
    Ok(text.replace("\r\n", "\n").replace('\r', "\n").replace('\u{feff}', ""))
}

fn check_size(bytes: u64, max_mib: u64) -> Result<()> {
    if bytes > max_mib << 20 {
        bail!("it is over the limit of {max_mib} MiB");
    }
    Ok(())
}
