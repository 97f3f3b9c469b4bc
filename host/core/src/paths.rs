use std::path::Path;

/// Whether `path` is `folder` or lies in it, with no hidden name on the way down. It compares
/// names alone, so resolve the links in both first.
pub fn is_visible_in(path: &Path, folder: &Path) -> bool {
    path.strip_prefix(folder).is_ok_and(|rest| {
        rest.iter()
            .all(|name| !name.as_encoded_bytes().starts_with(b"."))
    })
}
