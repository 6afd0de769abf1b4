//! The randomness that programs get from the operating system.
//!
//! It is keyed by the seed alone and not drawn from the run, because std asks for its hash keys
//! once per thread, possibly before the run has begun.

use std::sync::{Mutex, PoisonError};

use rand_chacha::ChaCha8Rng;
use rand_chacha::rand_core::{Rng, SeedableRng};

// Threads of a run never contend: only one of them runs at a time. The stream is on the heap, so
// that a trial with fresh statics does not rewind it.
static STREAM: Mutex<Option<Box<ChaCha8Rng>>> = Mutex::new(None);

pub(crate) fn seed(seed: u64) {
    let mut key = *b"\0\0\0\0\0\0\0\0operating system entropy";
    key[..8].copy_from_slice(&seed.to_le_bytes());
    *STREAM.lock().unwrap_or_else(PoisonError::into_inner) =
        Some(ChaCha8Rng::from_seed(key).into());
}

pub(crate) fn fill(bytes: &mut [u8]) {
    let mut stream = STREAM.lock().unwrap_or_else(PoisonError::into_inner);
    stream.as_mut().expect("seeded before the simulation thread starts").fill_bytes(bytes);
}
