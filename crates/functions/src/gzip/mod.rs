//! Gzip, producing byte for byte the stream that OpenTofu's `base64gzip` does.
//!
//! The result usually becomes a machine's user data, so other bytes would replace the machine.
//! DEFLATE (RFC 1951) leaves an encoder many choices, and no crate makes those of Go's standard
//! library at its default level. `matcher` and `block` do.

mod block;
mod huffman;
mod matcher;

use std::io::{self, Read};

use flate2::Crc;
use flate2::read::MultiGzDecoder;

use block::BitWriter;

/// Magic number, DEFLATE, no flags, no time, default level, unknown system.
const HEADER: [u8; 10] = [0x1F, 0x8B, 8, 0, 0, 0, 0, 0, 0, 0xFF];

pub(crate) fn compress(input: &[u8]) -> Vec<u8> {
    let mut bits = BitWriter::new(HEADER.to_vec());
    matcher::split_into_blocks(input, |tokens, raw| block::write(&mut bits, tokens, raw));
    // OpenTofu flushes and then closes its stream, and each adds an empty block.
    block::write_stored(&mut bits, &[], false);
    block::write_stored(&mut bits, &[], true);

    let mut checksum = Crc::new();
    checksum.update(input);
    let mut out = bits.into_bytes();
    out.extend(checksum.sum().to_le_bytes());
    out.extend(checksum.amount().to_le_bytes());
    out
}

/// Stops once it has produced `limit` bytes.
pub(crate) fn decompress(input: &[u8], limit: usize) -> io::Result<Vec<u8>> {
    let mut out = Vec::new();
    MultiGzDecoder::new(input).take(limit as u64).read_to_end(&mut out)?;
    Ok(out)
}
