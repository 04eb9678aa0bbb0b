//! RSA keys as generated secrets. In the sandbox, finding the primes would take seconds of every render.

use std::sync::OnceLock;

use jiff::Timestamp;
use rand_chacha::{ChaCha20Rng, rand_core::SeedableRng};
use rsa::{
    PrivateKey,
    pkcs1::{EncodeRsaPrivateKey, LineEnding},
};

pub const SIZES: [usize; 3] = [2048, 3072, 4096];

/// As PKCS #1 in PEM. A plugin has no clock, so a line before it gives the time from which to date a certificate.
pub fn rsa(bits: usize, seed: [u8; 32], now: Timestamp) -> String {
    let key = PrivateKey::new(&mut ChaCha20Rng::from_seed(seed), bits).expect("each of the sizes is valid");
    format!("Made {now:.0}\n{}", *key.to_pkcs1_pem(LineEnding::LF).expect("a key with two primes can be written"))
}

/// One for each size, since a preview would otherwise make keys for every parent.
pub fn stand_in(bits: usize) -> String {
    static MADE: [OnceLock<String>; SIZES.len()] = [const { OnceLock::new() }; SIZES.len()];
    let at = SIZES.iter().position(|size| *size == bits).unwrap_or_default();
    MADE[at].get_or_init(|| rsa(bits, [0; 32], Timestamp::UNIX_EPOCH)).clone()
}
