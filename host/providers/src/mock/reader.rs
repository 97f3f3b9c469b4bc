//! The mock's reading of prompts, with a prefix cache that forgets what was used longest ago.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::time::Duration;

use tokio::time::{Instant, sleep_until};
use xxhash_rust::xxh3::xxh3_64_with_seed;

use super::script::Reading;
use crate::model::BYTES_PER_TOKEN;

const BLOCK_BYTES: usize = 256;

#[derive(Default)]
pub(super) struct Reader {
    /// When each cached block was last used, and the same the other way round.
    uses: HashMap<u64, u64>,
    blocks: BTreeMap<u64, u64>,
    clock: u64,
    busy_until: Option<Instant>,
}

/// A prompt's blocks, each with a key that stands for it and all before it, and with its tokens.
fn blocks(prompt: &str) -> impl Iterator<Item = (u64, f64)> {
    prompt.as_bytes().chunks(BLOCK_BYTES).scan(0, |key, block| {
        *key = xxh3_64_with_seed(block, *key);
        Some((*key, block.len() as f64 / BYTES_PER_TOKEN as f64))
    })
}

/// Adds a prompt's blocks to those `seen`. Returns the tokens of the new ones.
pub(super) fn new_tokens(prompt: &str, seen: &mut HashSet<u64>) -> f64 {
    blocks(prompt)
        .filter(|(key, _)| seen.insert(*key))
        .map(|(_, tokens)| tokens)
        .sum()
}

impl Reader {
    /// Spends the time that the blocks outside the cache need, from when the prompt `arrived` or the last
    /// one was read. Returns the tokens inside the cache.
    pub(super) async fn read(
        &mut self,
        prompt: &str,
        reading: Reading,
        speed: f64,
        arrived: Instant,
    ) -> u64 {
        const LONGEST_READ: f64 = 1e6;
        let blocks = Vec::from_iter(blocks(prompt));
        let known = blocks
            .iter()
            .take_while(|(key, _)| self.uses.contains_key(key))
            .count();
        let [cached, new] = [&blocks[..known], &blocks[known..]]
            .map(|part| part.iter().map(|it| it.1).sum::<f64>());
        let seconds = (new / reading.tokens_per_second.0 / speed).min(LONGEST_READ);
        let end = self.busy_until.map_or(arrived, |until| until.max(arrived))
            + Duration::from_secs_f64(seconds.abs());
        sleep_until(*self.busy_until.insert(end)).await;
        for (key, _) in blocks.into_iter().rev() {
            self.clock += 1;
            self.uses
                .insert(key, self.clock)
                .and_then(|last| self.blocks.remove(&last));
            self.blocks.insert(self.clock, key);
        }
        while self.blocks.len() * BLOCK_BYTES > reading.cache_tokens as usize * BYTES_PER_TOKEN {
            self.blocks
                .pop_first()
                .and_then(|(_, key)| self.uses.remove(&key));
        }
        cached as u64
    }
}
