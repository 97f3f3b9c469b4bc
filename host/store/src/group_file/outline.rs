//! What a batch file's footer says of it, which needs none of its rows to be read.

use std::fs::File;
use std::path::Path;

use parquet::file::metadata::ParquetMetaDataReader;

use super::{Gaps, end_of_chunks, seal_of};
use crate::Tally;

#[derive(Debug)]
pub(crate) struct Outline {
    /// Whether warpline wrote the file. Only opening it shows whether it is still whole.
    pub(crate) is_sealed: bool,
    pub(crate) part_rows: Vec<u64>,
    pub(crate) gaps: Gaps,
    pub(crate) tally: Option<Tally>,
}

impl Outline {
    /// `None` for a file that is no Parquet.
    pub(crate) fn read(path: &Path) -> Option<Self> {
        let footer =
            (ParquetMetaDataReader::new().parse_and_finish(&File::open(path).ok()?)).ok()?;
        let seal = seal_of(&footer);
        let part_rows = footer.row_groups().iter();
        Some(Self {
            // Some programs copy the seal into the file that they write.
            is_sealed: (seal.as_ref())
                .is_some_and(|it| end_of_chunks(&footer) == Some(it.data_bytes)),
            part_rows: (part_rows.map(|it| it.num_rows().try_into().ok()))
                .collect::<Option<_>>()?,
            gaps: seal.as_ref().map(|seal| seal.gaps).unwrap_or_default(),
            tally: seal.and_then(|seal| seal.tally),
        })
    }
}
