//! The digest of a plugin's sources, in a section at the end of its component.
//!
//! An interpreter's memory differs from build to build, so the same Python or JavaScript gives other
//! bytes each time. Runs go by the stamp, so that building again is no edit.

use warpline_registry::Digest;
use wasm_encoder::{ComponentSection, CustomSection};
use xxhash_rust::xxh3::xxh3_64;

const SECTION: &str = "warpline:sources";
const DIGEST_BYTES: usize = 64;

pub(crate) fn add(component: &mut Vec<u8>, sources: &Digest) {
    component.extend(stamp(xxh3_64(component), sources));
}

/// The digest of the sources that `component` was built from, unless it has been changed since.
pub fn sources_of(component: &[u8]) -> Option<Digest> {
    let digits = component.last_chunk::<DIGEST_BYTES>()?;
    let sources = Digest::try_from(String::from_utf8(digits.into()).ok()?).ok()?;
    let (rest, found) =
        component.split_at_checked(component.len().checked_sub(stamp(0, &sources).len())?)?;
    (found == stamp(xxh3_64(rest), &sources)).then_some(sources)
}

/// `checksum` is that of all that comes before it.
fn stamp(checksum: u64, sources: &Digest) -> Vec<u8> {
    let mut bytes = Vec::new();
    let data = format!("{checksum:016x} {sources}").into_bytes().into();
    CustomSection {
        name: SECTION.into(),
        data,
    }
    .append_to_component(&mut bytes);
    bytes
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_stamp_counts_only_on_the_bytes_that_it_was_put_on() {
        let mut component = wasm_encoder::Component::new().finish();
        assert_eq!(sources_of(&component), None);
        add(&mut component, &Digest::of(b"source"));
        assert_eq!(sources_of(&component), Some(Digest::of(b"source")));
        component[4] ^= 1;
        assert_eq!(sources_of(&component), None);
    }
}
