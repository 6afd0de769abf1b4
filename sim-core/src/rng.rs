//! Seeded randomness.

use std::collections::BTreeMap;

use rand_chacha::ChaCha8Rng;
use rand_chacha::rand_core::{Rng as _, SeedableRng};
use xxhash_rust::xxh3::xxh3_64;

use crate::world;

/// A stream of entropy that the seed fixes, for values such as ids and keys.
///
/// Decisions made with it cannot be shrunk. To decide on a delay or a fault, use
/// [`choice::Kind`](crate::choice::Kind).
///
/// ```
/// let draw = || sim_core::block_on(async { sim_core::Rng::new("session id").next_u64() });
/// assert_eq!(draw().unwrap(), draw().unwrap());
/// ```
#[derive(Clone, Debug)]
pub struct Rng(ChaCha8Rng);

/// How many streams have been opened, by node and purpose.
#[derive(Default)]
pub(crate) struct Streams(BTreeMap<(u64, u64), u64>);

impl Rng {
    /// Opens a fresh stream, which depends only on the seed, the current node's name, `purpose`
    /// and how many such streams came before.
    #[track_caller]
    pub fn new(purpose: &str) -> Self {
        world::with(|world| {
            let node = xxh3_64(world.nodes[world.node].name.as_bytes());
            let purpose = xxh3_64(purpose.as_bytes());
            let opened = world.streams.0.entry((node, purpose)).or_default();
            *opened += 1;
            Rng::from_words([world.seed, purpose, *opened, node])
        })
    }

    /// A stream for the simulator's internal use, which needs no run in progress.
    pub(crate) fn keyed(seed: u64, purpose: &str, index: u64) -> Self {
        Rng::from_words([seed, xxh3_64(purpose.as_bytes()), index, 0])
    }

    fn from_words(words: [u64; 4]) -> Self {
        let mut key = [0; 32];
        for (bytes, word) in key.chunks_exact_mut(8).zip(words) {
            bytes.copy_from_slice(&word.to_le_bytes());
        }
        Rng(ChaCha8Rng::from_seed(key))
    }

    /// The next 64 bits.
    pub fn next_u64(&mut self) -> u64 {
        self.0.next_u64()
    }

    /// A number less than `bound`, or 0 if that is 0.
    pub fn below(&mut self, bound: u64) -> u64 {
        // Our own arithmetic, so that no library upgrade changes what a seed means.
        ((u128::from(self.next_u64()) * u128::from(bound)) >> 64) as u64
    }

    /// Like `below`, from half as many bits, for the scheduler's hot path.
    #[inline]
    pub(crate) fn index(&mut self, length: usize) -> usize {
        ((u64::from(self.0.next_u32()) * length as u64) >> 32) as usize
    }

    /// Fills `bytes` with entropy.
    pub fn fill(&mut self, bytes: &mut [u8]) {
        self.0.fill_bytes(bytes);
    }
}
