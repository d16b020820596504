//! Stateless randomness that is the same on every machine and in every release.

/// Mixes `value` into `key`. Keying randomness, rather than drawing it in turn, lets two
/// simulations see the same requests whatever else differs between them.
#[inline]
pub fn mix(key: u64, value: u64) -> u64 {
    // The SplitMix64 finaliser.
    let mut bits = key.wrapping_add(value.wrapping_add(1).wrapping_mul(0x9e37_79b9_7f4a_7c15));
    bits = (bits ^ (bits >> 30)).wrapping_mul(0xbf58_476d_1ce4_e5b9);
    bits = (bits ^ (bits >> 27)).wrapping_mul(0x94d0_49bb_1331_11eb);
    bits ^ (bits >> 31)
}

/// A hash of some text.
pub fn text(text: &str) -> u64 {
    text.bytes().fold(0, |key, byte| mix(key, u64::from(byte)))
}

/// A seed for one purpose, unrelated to the seeds of other purposes.
pub fn derive(seed: u64, purpose: &str) -> u64 {
    mix(text(purpose), seed)
}

/// Maps a hash to a number strictly between 0 and 1.
#[inline]
pub fn unit(hash: u64) -> f64 {
    ((hash >> 12) as f64 + 0.5) / (1u64 << 52) as f64
}

/// Maps a hash to one of `count` choices.
#[inline]
pub fn choose(hash: u64, count: usize) -> usize {
    ((u128::from(hash) * count as u128) >> 64) as usize
}
