//! The hash by which a changed file in a granted folder counts as an edit.

use std::io::{self, BufReader};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use cap_std::fs::Dir;
use indexmap::IndexMap;
use xxhash_rust::xxh3::{Xxh3, xxh3_128};

/// A folder that has one of these is warpline's own output: a dataset, or the shards of one.
const OUTPUT_MARKS: [&str; 3] = ["builder_config.json", "journal.sqlite", "shard.sbatch"];

/// Covers the names and contents of files, so it is the same on any machine. A dataset or a lock file that
/// a run writes is left out, or granting the job's own folder would make every resume an edit.
pub(super) fn hash(folders: &IndexMap<String, Arc<Dir>>) -> String {
    let mut files = Vec::new();
    for (name, root) in folders {
        let mut unvisited = vec![PathBuf::from(".")];
        while let Some(folder) = unvisited.pop() {
            // What cannot be read here cannot be read by the plugin either.
            for entry in root.read_dir(&folder).into_iter().flatten().flatten() {
                let path = folder.join(entry.file_name());
                let content = match entry.file_type() {
                    Ok(kind) if kind.is_dir() => {
                        let is_output =
                            OUTPUT_MARKS.iter().any(|mark| root.exists(path.join(mark)));
                        unvisited.extend((!is_output).then_some(path));
                        continue;
                    }
                    _ if is_lock_file(&path) => continue,
                    Ok(kind) if kind.is_file() => entry.open().and_then(of_file).ok(),
                    _ => (root.read_link_contents(&path).ok())
                        .map(|target| xxh3_128(target.as_os_str().as_encoded_bytes())),
                };
                files.push((name, path.into_os_string().into_encoded_bytes(), content));
            }
        }
    }
    files.sort();
    let mut all = Xxh3::new();
    for (name, path, content) in files {
        for part in [
            name.as_bytes(),
            &path,
            &content.unwrap_or_default().to_le_bytes(),
        ] {
            all.update(part);
            all.update(&[0]);
        }
    }
    format!("{:032x}", all.digest128())
}

fn is_lock_file(path: &Path) -> bool {
    let name = path.to_string_lossy();
    [".yaml.lock", ".yml.lock", ".json.lock"]
        .iter()
        .any(|end| name.ends_with(end))
}

fn of_file(file: cap_std::fs::File) -> io::Result<u128> {
    let mut hash = Xxh3::new();
    io::copy(&mut BufReader::with_capacity(128 << 10, file), &mut hash)?;
    Ok(hash.digest128())
}
