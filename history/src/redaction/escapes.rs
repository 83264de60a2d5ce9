//! Undoes the escapes of JSON, URLs and shells, and remembers where each character came from.

use std::ops::Range;

/// One kind of escape.
pub(super) struct Decoder {
    /// What each of its escapes starts with.
    opening: &'static str,
    /// The character that a text starts with, and the length of its escape.
    decode: fn(&str) -> Option<(char, usize)>,
}

/// They are tried one at a time, because a secret may itself look like an escape of another kind.
pub(super) const DECODERS: [Decoder; 3] = [
    Decoder {
        opening: "\\",
        decode: backslashed,
    },
    Decoder {
        opening: "%",
        decode: |text| hex_bytes(text, "%"),
    },
    Decoder {
        opening: SHELL_QUOTE,
        decode: |_| Some(('\'', SHELL_QUOTE.len())),
    },
];

/// A single quote between single quotes.
const SHELL_QUOTE: &str = r"'\''";

pub(super) struct Decoded {
    pub text: String,
    /// For each escape, where it ends in `text` and where in the original.
    ends: Vec<(usize, usize)>,
}

impl Decoded {
    /// `None` if the text has no such escape.
    pub fn of(original: &str, decoder: &Decoder) -> Option<Decoded> {
        let (mut text, mut ends, mut done) = (String::new(), Vec::new(), 0);
        for (at, _) in original.match_indices(decoder.opening) {
            if at >= done
                && let Some((character, length)) = (decoder.decode)(&original[at..])
            {
                text += &original[done..at];
                text.push(character);
                done = at + length;
                ends.push((text.len(), done));
            }
        }
        (!ends.is_empty()).then(|| Decoded {
            text: text + &original[done..],
            ends,
        })
    }

    /// The part of the original that this part of `text` stands for.
    pub fn origin(&self, range: Range<usize>) -> Range<usize> {
        let origin = |at: usize| {
            let before = &self.ends[..self.ends.partition_point(|(end, _)| *end <= at)];
            let (end, original_end) = before.last().unwrap_or(&(0, 0));
            original_end + (at - end)
        };
        origin(range.start)..origin(range.end)
    }
}

fn backslashed(text: &str) -> Option<(char, usize)> {
    let character = match text.chars().nth(1)? {
        'u' => return utf16(text),
        'x' => return hex_bytes(text, "\\x"),
        'n' => '\n',
        'r' => '\r',
        't' => '\t',
        'b' => '\u{8}',
        'f' => '\u{c}',
        other if other.is_ascii_punctuation() => other,
        _ => return None,
    };
    Some((character, 2))
}

/// The numbers that `text` starts with, each written as `prefix` and so many hexadecimal digits.
fn hex_numbers(text: &str, prefix: &str, digits: usize) -> impl Iterator<Item = u16> {
    let width = prefix.len() + digits;
    (0..).map_while(move |place| {
        let escape = text.get(place * width..(place + 1) * width)?;
        u16::from_str_radix(escape.strip_prefix(prefix)?, 16).ok()
    })
}

fn utf16(text: &str) -> Option<(char, usize)> {
    let mut characters = char::decode_utf16(hex_numbers(text, "\\u", 4));
    let character = characters.next()?.ok()?;
    Some((character, character.len_utf16() * r"\u0000".len()))
}

fn hex_bytes(text: &str, prefix: &str) -> Option<(char, usize)> {
    let bytes = hex_numbers(text, prefix, 2).take(size_of::<char>());
    let bytes: Vec<u8> = bytes.map(|byte| byte as u8).collect();
    let character = bytes.utf8_chunks().next()?.valid().chars().next()?;
    Some((character, character.len_utf8() * (prefix.len() + 2)))
}
