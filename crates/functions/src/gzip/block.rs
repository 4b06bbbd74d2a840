//! Writes DEFLATE blocks, each in the smallest of its three forms.

use super::huffman::Code;
use super::matcher::Token;

const END_OF_BLOCK: usize = 256;
const LITERAL_SYMBOLS: usize = 286;
const DISTANCE_SYMBOLS: usize = 30;
const LENGTH_CODE_ORDER: [usize; 19] =
    [16, 17, 18, 0, 8, 7, 9, 6, 10, 5, 11, 4, 12, 3, 13, 2, 14, 1, 15];

pub(super) fn write(out: &mut BitWriter, tokens: &[Token], raw: Option<&[u8]>) {
    let counts = Counts::of(tokens);
    let fixed = Codes::fixed();
    let custom = Codes {
        literals: Code::optimal(&counts.literals, 15),
        distances: Code::optimal(&counts.distances, 15),
    };
    let header = Header::describing(&custom);

    let fixed_bits = 3 + fixed.cost(&counts);
    let custom_bits = 3 + header.cost() + custom.cost(&counts);
    let is_smallest = |raw: &&[u8]| {
        raw.len() <= u16::MAX.into() && (raw.len() + 5) * 8 < fixed_bits.min(custom_bits)
    };
    if let Some(raw) = raw.filter(is_smallest) {
        write_stored(out, raw, false);
    } else if custom_bits < fixed_bits {
        out.bits(0b100, 3);
        header.write(out);
        custom.write(out, tokens);
    } else {
        out.bits(0b010, 3);
        fixed.write(out, tokens);
    }
}

pub(super) fn write_stored(out: &mut BitWriter, raw: &[u8], is_last: bool) {
    out.bits(is_last.into(), 3);
    out.bits(0, (8 - out.pending_count) % 8);
    out.bits(raw.len(), 16);
    out.bits(raw.len() ^ 0xFFFF, 16);
    out.bytes.extend(raw);
}

/// A Huffman-coded symbol, and the plain bits that follow it.
#[derive(Clone, Copy)]
struct Symbol {
    index: usize,
    extra: usize,
    extra_bits: usize,
}

impl Symbol {
    fn plain(index: usize) -> Symbol {
        Symbol { index, extra: 0, extra_bits: 0 }
    }

    fn of_length(length: usize) -> Symbol {
        if length == 258 { Symbol::plain(285) } else { Symbol::bucket(length - 3, 2, 257) }
    }

    fn of_distance(distance: usize) -> Symbol {
        Symbol::bucket(distance - 1, 1, 0)
    }

    /// Lengths and distances both use a tiny floating-point format, with this many mantissa bits.
    fn bucket(value: usize, mantissa_bits: u32, first_index: usize) -> Symbol {
        let extra_bits = value.max(1).ilog2().saturating_sub(mantissa_bits) as usize;
        let index = first_index + (extra_bits << mantissa_bits) + (value >> extra_bits);
        Symbol { index, extra: value & ((1 << extra_bits) - 1), extra_bits }
    }
}

struct Counts {
    literals: [usize; LITERAL_SYMBOLS],
    distances: [usize; DISTANCE_SYMBOLS],
    extra_bits: usize,
}

impl Counts {
    fn of(tokens: &[Token]) -> Counts {
        let mut counts = Counts { literals: [0; _], distances: [0; _], extra_bits: 0 };
        for token in tokens {
            match token {
                Token::Literal(byte) => counts.literals[usize::from(*byte)] += 1,
                Token::Copy(repeat) => {
                    let (length, distance) =
                        (Symbol::of_length(repeat.length), Symbol::of_distance(repeat.distance));
                    counts.literals[length.index] += 1;
                    counts.distances[distance.index] += 1;
                    counts.extra_bits += length.extra_bits + distance.extra_bits;
                }
            }
        }
        counts.literals[END_OF_BLOCK] = 1;
        // A header cannot describe an empty code.
        if counts.distances == [0; _] {
            counts.distances[0] = 1;
        }
        counts
    }
}

struct Codes {
    literals: Code,
    distances: Code,
}

impl Codes {
    fn fixed() -> Codes {
        let literals = [&[8; 144][..], &[9; 112], &[7; 24], &[8; 8]].concat();
        Codes {
            literals: Code::with_lengths(literals),
            distances: Code::with_lengths(vec![5; DISTANCE_SYMBOLS]),
        }
    }

    fn cost(&self, counts: &Counts) -> usize {
        self.literals.cost(&counts.literals)
            + self.distances.cost(&counts.distances)
            + counts.extra_bits
    }

    fn write(&self, out: &mut BitWriter, tokens: &[Token]) {
        for token in tokens {
            match token {
                Token::Literal(byte) => out.symbol(&self.literals, Symbol::plain((*byte).into())),
                Token::Copy(repeat) => {
                    out.symbol(&self.literals, Symbol::of_length(repeat.length));
                    out.symbol(&self.distances, Symbol::of_distance(repeat.distance));
                }
            }
        }
        out.symbol(&self.literals, Symbol::plain(END_OF_BLOCK));
    }
}

/// The word lengths of a block's own codes, run-length coded and then Huffman coded.
struct Header {
    literal_count: usize,
    distance_count: usize,
    runs: Vec<Symbol>,
    code: Code,
    code_lengths: Vec<u8>,
}

impl Header {
    fn describing(codes: &Codes) -> Header {
        let literals = without_trailing_zeros(&codes.literals.lengths, 257);
        let distances = without_trailing_zeros(&codes.distances.lengths, 1);
        let mut runs = Vec::new();
        for run in [literals, distances].concat().chunk_by(|a, b| a == b) {
            encode_run(run[0].into(), run.len(), &mut runs);
        }
        let mut counts = [0; LENGTH_CODE_ORDER.len()];
        runs.iter().for_each(|symbol| counts[symbol.index] += 1);
        let code = Code::optimal(&counts, 7);
        let code_lengths =
            without_trailing_zeros(&LENGTH_CODE_ORDER.map(|index| code.lengths[index]), 4).to_vec();
        Header {
            literal_count: literals.len(),
            distance_count: distances.len(),
            runs,
            code,
            code_lengths,
        }
    }

    fn cost(&self) -> usize {
        let runs: usize = self
            .runs
            .iter()
            .map(|run| usize::from(self.code.lengths[run.index]) + run.extra_bits)
            .sum();
        5 + 5 + 4 + 3 * self.code_lengths.len() + runs
    }

    fn write(&self, out: &mut BitWriter) {
        out.bits(self.literal_count - 257, 5);
        out.bits(self.distance_count - 1, 5);
        out.bits(self.code_lengths.len() - 4, 4);
        self.code_lengths.iter().for_each(|&length| out.bits(length.into(), 3));
        self.runs.iter().for_each(|&run| out.symbol(&self.code, run));
    }
}

fn without_trailing_zeros(lengths: &[u8], keep: usize) -> &[u8] {
    &lengths
        [..lengths.iter().rposition(|&length| length > 0).map_or(keep, |last| keep.max(last + 1))]
}

fn encode_run(length: usize, count: usize, out: &mut Vec<Symbol>) {
    let mut left = count;
    while left > 0 {
        let (index, shortest, longest, extra_bits) = match (length, left) {
            (0, 11..) => (18, 11, 138, 7),
            (0, 3..) => (17, 3, 10, 3),
            (_, 3..) if left < count => (16, 3, 6, 2),
            _ => (length, 1, 1, 0),
        };
        let covered = left.min(longest);
        out.push(Symbol { index, extra: covered - shortest, extra_bits });
        left -= covered;
    }
}

/// Packs bits into bytes, lowest first.
pub(super) struct BitWriter {
    bytes: Vec<u8>,
    pending: usize,
    pending_count: usize,
}

impl BitWriter {
    pub(super) fn new(bytes: Vec<u8>) -> BitWriter {
        BitWriter { bytes, pending: 0, pending_count: 0 }
    }

    /// The last block must have been a stored one, which ends on a byte boundary.
    pub(super) fn into_bytes(self) -> Vec<u8> {
        self.bytes
    }

    fn symbol(&mut self, code: &Code, symbol: Symbol) {
        self.bits(code.words[symbol.index].into(), code.lengths[symbol.index].into());
        self.bits(symbol.extra, symbol.extra_bits);
    }

    fn bits(&mut self, value: usize, count: usize) {
        self.pending |= value << self.pending_count;
        self.pending_count += count;
        while self.pending_count >= 8 {
            self.bytes.push(self.pending as u8);
            self.pending >>= 8;
            self.pending_count -= 8;
        }
    }
}
