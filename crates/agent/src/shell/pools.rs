//! Reading the file of `--repair-pools`.

use std::{fs::File, io::Read, path::Path};

use anyhow::{Result, ensure};
use serde_json::Value;

/// As much as a ConfigMap holds.
const MAX_BYTES: u64 = 1 << 20;

/// YAML or JSON, in UTF-8 or with a byte-order mark.
pub(super) fn read(path: &Path) -> Result<Value> {
    let mut bytes = Vec::new();
    File::open(path)?.take(MAX_BYTES + 1).read_to_end(&mut bytes)?;
    ensure!(bytes.len() as u64 <= MAX_BYTES, "it is over the limit of 1 MiB");
    let (text, _, is_damaged) = encoding_rs::UTF_8.decode(&bytes);
    ensure!(!is_damaged && !text.contains('\0'), "it is not UTF-8 and has no byte-order mark; save it as UTF-8");
    // Only `true` and `false` are booleans, so that a pool may be named `on` or `y`.
    let options = serde_saphyr::options! { strict_booleans: true, with_snippet: false };
    Ok(serde_saphyr::from_str_with_options(&text, options)?)
}
