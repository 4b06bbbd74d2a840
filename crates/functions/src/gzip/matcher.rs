//! Finds repeated text: hash chains with lazy matching. Every constant here shapes the output.

const WINDOW: usize = 1 << 15;
const MIN_MATCH: usize = 4;
const MAX_MATCH: usize = 258;
/// A match of the minimum length is not worth a longer distance.
const MAX_DISTANCE_OF_MIN_MATCH: usize = 4096;
/// A match this long is taken without trying the next position.
const TAKE_AT_ONCE: usize = 16;
/// A match this long ends the search through older candidates.
const LONG_ENOUGH: usize = 128;
const MAX_CANDIDATES: usize = 128;
const HASH_BITS: u32 = 17;
const TOKENS_PER_BLOCK: usize = 1 << 14;

#[derive(Clone, Copy)]
pub(super) enum Token {
    Literal(u8),
    Copy(Repeat),
}

#[derive(Clone, Copy)]
pub(super) struct Repeat {
    pub(super) length: usize,
    pub(super) distance: usize,
}

/// Calls `emit` with each block's tokens and, if the block may be stored as it is, its bytes.
pub(super) fn split_into_blocks(input: &[u8], mut emit: impl FnMut(&[Token], Option<&[u8]>)) {
    let mut history = History::new(input);
    let mut tokens = Vec::new();
    let (mut block_start, mut position) = (0, 0);
    let mut current = history.search(0);
    while position < input.len() {
        history.slide(position + 1);
        let next = match current {
            Some(repeat) if repeat.length >= TAKE_AT_ONCE => None,
            _ => history.search(position + 1),
        };
        let taken = current.filter(|repeat| next.is_none_or(|next| next.length <= repeat.length));
        tokens.push(taken.map_or(Token::Literal(input[position]), Token::Copy));
        position += taken.map_or(1, |repeat| repeat.length);

        if tokens.len() == TOKENS_PER_BLOCK || position == input.len() {
            emit(&tokens, (block_start >= history.oldest).then(|| &input[block_start..position]));
            tokens.clear();
            block_start = position;
        }
        current = if taken.is_some() { history.search(position) } else { next };
    }
}

/// Earlier positions, chained by the hash of the four bytes at each. Links hold a position plus one.
struct History<'a> {
    input: &'a [u8],
    newest_by_hash: Vec<u32>,
    previous: Vec<u32>,
    /// How many positions are chained.
    indexed: usize,
    /// The first position that a streaming encoder would still have in its buffer.
    oldest: usize,
}

impl<'a> History<'a> {
    fn new(input: &'a [u8]) -> Self {
        let previous = vec![0; WINDOW.min(input.len())];
        History { input, newest_by_hash: vec![0; 1 << HASH_BITS], previous, indexed: 0, oldest: 0 }
    }

    /// Go buffers two windows, and drops the older one when it needs more input to go on.
    fn slide(&mut self, position: usize) {
        let buffered = self.oldest + 2 * WINDOW;
        if buffered < self.input.len() && position + MIN_MATCH + MAX_MATCH > buffered {
            self.oldest += WINDOW;
        }
    }

    /// The longest repeat that starts at `position`; the nearest, among equals.
    fn search(&mut self, position: usize) -> Option<Repeat> {
        self.slide(position);
        if position + MIN_MATCH > self.input.len() {
            return None;
        }
        self.index_through(position);
        let ahead = &self.input[position..self.input.len().min(position + MAX_MATCH)];
        let mut best: Option<Repeat> = None;
        for candidate in self.candidates(position).take(MAX_CANDIDATES) {
            let length =
                ahead.iter().zip(&self.input[candidate..]).take_while(|(a, b)| a == b).count();
            let distance = position - candidate;
            let is_worthwhile = length > MIN_MATCH
                || (length == MIN_MATCH && distance <= MAX_DISTANCE_OF_MIN_MATCH);
            if is_worthwhile && best.is_none_or(|best| length > best.length) {
                best = Some(Repeat { length, distance });
                if length >= LONG_ENOUGH.min(ahead.len()) {
                    break;
                }
            }
        }
        best
    }

    fn candidates(&self, position: usize) -> impl Iterator<Item = usize> {
        let floor = position.saturating_sub(WINDOW).max(self.oldest);
        // The link of a position a whole window back has been overwritten, hence the upper bound.
        let older = move |&newer: &usize| {
            (self.previous[newer % WINDOW] as usize)
                .checked_sub(1)
                .filter(|older| (floor..newer).contains(older))
        };
        std::iter::successors(older(&position), older)
    }

    fn index_through(&mut self, position: usize) {
        for (start, bytes) in
            (self.indexed..=position).zip(self.input[self.indexed..].array_windows())
        {
            let hash = u32::from_be_bytes(*bytes).wrapping_mul(0x1E35_A7BD) >> (32 - HASH_BITS);
            self.previous[start % WINDOW] =
                std::mem::replace(&mut self.newest_by_hash[hash as usize], start as u32 + 1);
        }
        self.indexed = position + 1;
    }
}
