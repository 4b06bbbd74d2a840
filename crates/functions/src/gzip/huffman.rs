//! Length-limited Huffman codes.

/// A canonical prefix code, as RFC 1951 defines it.
pub(super) struct Code {
    pub(super) lengths: Vec<u8>,
    /// Each symbol's bits, in the order they are written.
    pub(super) words: Vec<u16>,
}

impl Code {
    /// The cheapest code for these counts whose words have at most `max_length` bits.
    pub(super) fn optimal(counts: &[usize], max_length: usize) -> Code {
        let mut symbols: Vec<usize> =
            (0..counts.len()).filter(|&symbol| counts[symbol] > 0).collect();
        symbols.sort_by_key(|&symbol| counts[symbol]);
        let weights: Vec<usize> = symbols.iter().map(|&symbol| counts[symbol]).collect();
        let mut lengths = vec![0; counts.len()];
        for (symbol, length) in symbols.into_iter().zip(package_merge(&weights, max_length)) {
            lengths[symbol] = length;
        }
        Code::with_lengths(lengths)
    }

    pub(super) fn with_lengths(lengths: Vec<u8>) -> Code {
        let mut words = vec![0; lengths.len()];
        let mut next: u32 = 0;
        for length in 1..=15 {
            for (word, _) in words.iter_mut().zip(&lengths).filter(|(_, l)| **l == length) {
                *word = (next as u16).reverse_bits() >> (16 - length);
                next += 1;
            }
            next <<= 1;
        }
        Code { lengths, words }
    }

    /// The bits needed to write each symbol as often as `counts` says.
    pub(super) fn cost(&self, counts: &[usize]) -> usize {
        counts.iter().zip(&self.lengths).map(|(count, &length)| count * usize::from(length)).sum()
    }
}

/// Larmore and Hirschberg's algorithm: a word length for each of the ascending `weights`.
fn package_merge(weights: &[usize], max_length: usize) -> Vec<u8> {
    if weights.len() <= 2 {
        return vec![1; weights.len()];
    }
    // Each item is a weight and whether it is a symbol. Sorting so puts a package ahead of a
    // symbol of equal weight, which is how Go breaks the tie.
    let mut levels: Vec<Vec<(usize, bool)>> = Vec::new();
    for _ in 0..max_length.min(weights.len() - 1) {
        let below = levels.last().map_or(&[][..], Vec::as_slice);
        let mut items: Vec<_> =
            below.chunks_exact(2).map(|pair| (pair[0].0 + pair[1].0, false)).collect();
        items.extend(weights.iter().map(|&weight| (weight, true)));
        items.sort();
        levels.push(items);
    }
    let mut lengths = vec![0; weights.len()];
    let mut chosen = 2 * weights.len() - 2;
    for items in levels.iter().rev() {
        let symbols = items.iter().take(chosen).filter(|(_, is_symbol)| *is_symbol).count();
        lengths[..symbols].iter_mut().for_each(|length| *length += 1);
        chosen = 2 * (chosen - symbols);
    }
    lengths
}
