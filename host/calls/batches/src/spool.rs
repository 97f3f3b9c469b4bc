//! The requests that a pass has parked, in temporary files. Losing them costs nothing, since the next
//! pass makes them again.

use std::collections::hash_map::Entry;
use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::fs::File;
use std::io::{self, BufRead, BufReader, BufWriter, Seek, SeekFrom, Write};
use std::ops::Range;
use std::os::unix::fs::FileExt;
use std::path::Path;

use rand::seq::SliceRandom;
use warpline_core::ProviderModelKey;
use warpline_providers::{BatchBody, BatchLimits, BatchRoute};

use crate::outbox::ticket_packer;
use crate::record::{self, Record, Stage, Ticket};

/// A model and the path of a route. A batch has the requests of one lane.
pub(crate) type LaneKey = (ProviderModelKey, &'static str);

#[derive(Default)]
pub(crate) struct Spool(HashMap<LaneKey, (BufWriter<File>, u64)>);

/// Neighbouring requests of one lane's file.
#[derive(Clone, Debug)]
pub(crate) struct Stretch {
    bytes: Range<u64>,
    pub(crate) requests: u64,
}

/// A batch that is ready to go.
pub(crate) struct Packed {
    pub(crate) record: Record,
    pub(crate) tickets: Vec<u8>,
    pub(crate) body: File,
    pub(crate) taken: Stretch,
    /// How much it counts toward [`BatchLimits::requests`].
    pub(crate) weight: u64,
}

/// The most that a batch may take. Its first request is exempt, so that the provider has the last word.
#[derive(Clone, Copy)]
pub(crate) struct Room {
    pub(crate) limits: BatchLimits,
    pub(crate) input_tokens: u64,
}

impl Spool {
    /// A request takes two lines: its ticket and its body.
    pub(crate) fn push(
        &mut self,
        folder: &Path,
        lane: LaneKey,
        ticket: &Ticket,
        body: &[u8],
    ) -> io::Result<()> {
        let (out, requests) = match self.0.entry(lane) {
            Entry::Occupied(known) => known.into_mut(),
            Entry::Vacant(place) => place.insert((new_file(folder)?, 0)),
        };
        *requests += 1;
        serde_json::to_writer(&mut *out, ticket)?;
        [b"\n", body, b"\n"]
            .iter()
            .try_for_each(|part| out.write_all(part))
    }

    /// The same requests in a random order, so that any of its stretches is a fair sample of them.
    pub(crate) fn shuffled(self, folder: &Path) -> io::Result<Self> {
        let mut shuffled = HashMap::new();
        for (lane, mut file, Stretch { requests, .. }) in self.into_lanes()? {
            file.rewind()?;
            let (mut lines, mut places, mut end) =
                (BufReader::with_capacity(1 << 16, &file), Vec::new(), 0);
            for _ in 0..requests {
                let bytes = lines.skip_until(b'\n')? + lines.skip_until(b'\n')?;
                places.push((end, bytes));
                end += bytes as u64;
            }
            places.shuffle(&mut rand::rng());
            let (mut out, mut request) = (new_file(folder)?, Vec::new());
            for (start, bytes) in places {
                request.resize(bytes, 0);
                file.read_exact_at(&mut request, start)?;
                out.write_all(&request)?;
            }
            shuffled.insert(lane, (out, requests));
        }
        Ok(Self(shuffled))
    }

    pub(crate) fn into_lanes(self) -> io::Result<Vec<(LaneKey, File, Stretch)>> {
        let mut lanes = Vec::new();
        for (lane, (out, requests)) in self.0 {
            let mut file = out.into_inner()?;
            let bytes = 0..file.stream_position()?;
            lanes.push((lane, file, Stretch { bytes, requests }));
        }
        lanes.sort_by(|a, b| a.0.cmp(&b.0));
        Ok(lanes)
    }
}

fn new_file(folder: &Path) -> io::Result<BufWriter<File>> {
    Ok(BufWriter::with_capacity(
        1 << 16,
        tempfile::tempfile_in(folder)?,
    ))
}

impl Stretch {
    /// What follows its start, `taken`.
    pub(crate) fn after(&self, taken: &Self) -> Option<Self> {
        (taken.requests < self.requests).then(|| Self {
            bytes: taken.bytes.end..self.bytes.end,
            requests: self.requests - taken.requests,
        })
    }

    /// Makes a batch of as many of its first requests as there is `room` for, and as `admit` agrees to.
    pub(crate) fn pack(
        &self,
        (mut spool, path): (&File, &str),
        route: &BatchRoute,
        room: Room,
        folder: &Path,
        mut admit: impl FnMut(&Ticket) -> bool,
    ) -> io::Result<Packed> {
        let mut record = Record {
            name: format!("{:032x}", rand::random::<u128>()),
            endpoint: route.endpoint.clone(),
            account: route.account,
            columns: BTreeSet::new(),
            prices: BTreeMap::new(),
            requests: 0,
            input_tokens: 0,
            bytes: 0,
            recorded_at: record::now(),
            stage: Stage::Intended,
        };
        let mut batch =
            BatchBody::begin(route, &record.name, path, tempfile::tempfile_in(folder)?)?;
        spool.seek(SeekFrom::Start(self.bytes.start))?;
        let (mut lines, mut tickets) = (BufReader::with_capacity(1 << 16, spool), ticket_packer()?);
        let (mut json, mut body, mut end, mut weight) =
            (Vec::new(), Vec::new(), self.bytes.start, 0);
        while record.requests < self.requests {
            json.clear();
            body.clear();
            let read = lines.read_until(b'\n', &mut json)? + lines.read_until(b'\n', &mut body)?;
            let ticket: Ticket = serde_json::from_slice(&json)?;
            let (heavier, bytes, input_tokens) = (
                weight + ticket.sent.texts.max(1) as u64,
                record.bytes + body.len() as u64 + BatchBody::BYTES_AROUND_REQUEST,
                record.input_tokens + ticket.sent.input_tokens,
            );
            let fits = heavier <= room.limits.requests
                && bytes <= room.limits.bytes
                && input_tokens <= room.input_tokens;
            if !((fits || record.requests == 0) && admit(&ticket)) {
                break;
            }
            batch.push(body.trim_ascii_end())?;
            tickets.write_all(&json)?;
            (weight, record.bytes, record.input_tokens) = (heavier, bytes, input_tokens);
            record.requests += 1;
            record.columns.insert(ticket.call.column);
            end += read as u64;
        }
        Ok(Packed {
            taken: Stretch {
                bytes: self.bytes.start..end,
                requests: record.requests,
            },
            record,
            tickets: tickets.finish()?,
            body: batch.finish()?,
            weight,
        })
    }
}
