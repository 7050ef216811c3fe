//! Splits a long text into messages that each render as their share of it did.

use std::collections::BTreeSet;
use std::ops::Range;

use super::cuts::{Cut, CutRange, Outline};
use crate::model::text::{fits_escaped, prefix_escaped_within};

/// One message's share of a text.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Part {
    pub text: String,
    /// The bytes at its start and at its end that are not from its share: they open and close
    /// what the cuts left open.
    pub added: (usize, usize),
}

/// Parts of at most `limit` bytes of JSON-escaped text. Without what is added to them, they
/// join to `text`.
pub fn split(text: &str, limit: usize) -> Vec<Part> {
    if fits_escaped(text, limit) {
        return vec![Part { text: text.into(), added: (0, 0) }];
    }
    let splitter = Splitter { text, outline: Outline::of(text), limit };
    let (mut start, mut opening) = (0, String::new());
    let mut parts = Vec::new();
    while start < text.len() {
        let part;
        (part, start, opening) = splitter.next_part(start, &opening);
        parts.push(part);
    }
    parts
}

struct Splitter<'a> {
    text: &'a str,
    outline: Outline<'a>,
    limit: usize,
}

impl Splitter<'_> {
    /// The part that begins at `start`, with where the next one begins and what opens that.
    fn next_part(&self, start: usize, opening: &str) -> (Part, usize, String) {
        let end_within = |room| start + prefix_escaped_within(&self.text[start..], room).len();
        // What must be added is known only once the cut is chosen, so room is made for it by steps.
        for tenths in (2..=10).rev() {
            let end = end_within(self.limit * tenths / 10);
            let (end, (closing, next)) = match end == self.text.len() {
                true => (end, Default::default()),
                false => self.best_cut(start + (end - start) / 4 + 1..end),
            };
            let front = self.definitions(start..end) + opening;
            let text = format!("{front}{}{closing}", &self.text[start..end]);
            if end > start && fits_escaped(&text, self.limit) {
                return (Part { text, added: (front.len(), closing.len()) }, end, next);
            }
        }
        let end = end_within(self.limit).max(self.text.ceil_char_boundary(start + 1));
        (Part { text: self.text[start..end].into(), added: (0, 0) }, end, String::new())
    }

    /// The last cut of the best kind in `window`, which includes its end, and that cut's seam.
    fn best_cut(&self, window: Range<usize>) -> (usize, (String, String)) {
        let cuts = &self.outline.cuts;
        let after = cuts.partition_point(|it| it.range.start <= window.end);
        let near = cuts[..after].iter().rev().take_while(|it| it.range.end >= window.start);
        let found = near.filter_map(|place| {
            let (cut, at) = self.last_cut(place, &window)?;
            Some((CutRange { cut, range: at..at, inside: place.inside }, at))
        });
        match found.min_by_key(|(place, _)| place.cut) {
            Some((place, at)) => (at, self.outline.seam(&place, at)),
            None => {
                let line = self.last_between(window.clone(), |before, _| before == '\n');
                (line.unwrap_or(window.end), Default::default())
            }
        }
    }

    fn last_cut(&self, place: &CutRange, window: &Range<usize>) -> Option<(Cut, usize)> {
        let Range { start, end } = place.range;
        let within = window.start.max(start)..window.end.min(end.saturating_sub(1));
        let between = |cut, is_place: fn(char, char) -> bool| {
            Some((cut, self.last_between(within.clone(), is_place)?))
        };
        // Only a letter can begin a message and be sure not to begin a list, a quote or the like.
        let letters = || between(Cut::BetweenLetters, |a, b| is_letter(a) && is_letter(b));
        let within_text = || within.start.max(start + 1)..within.end;
        match place.cut {
            Cut::BetweenBlocks | Cut::WithinListOrQuote | Cut::BetweenRows => {
                Some((place.cut, start))
            }
            Cut::BetweenCodeLines | Cut::WithinCodeLine => {
                let line = self.last_between(within_text(), |before, _| before == '\n');
                let in_line = || self.last_between(within_text(), |a, b| is_code(a) && is_code(b));
                line.map(|at| (Cut::BetweenCodeLines, at))
                    .or_else(|| Some((Cut::WithinCodeLine, in_line()?)))
            }
            Cut::BetweenWords => {
                let word = self.last_between(within.clone(), |a, b| a == ' ' && is_letter(b));
                word.map(|at| (Cut::BetweenWords, at)).or_else(letters)
            }
            Cut::BetweenLetters => letters(),
        }
    }

    /// The last place from `range.start` to `range.end` that is between two such characters.
    fn last_between(
        &self,
        range: Range<usize>,
        is_place: impl Fn(char, char) -> bool,
    ) -> Option<usize> {
        (range.start..=range.end).rev().find(|at| {
            let sides = self.text.split_at_checked(*at);
            let sides = sides.and_then(|(a, b)| a.chars().next_back().zip(b.chars().next()));
            sides.is_some_and(|(before, after)| is_place(before, after))
        })
    }

    /// The definitions that `share` refers to and does not hold.
    fn definitions(&self, share: Range<usize>) -> String {
        let all = &self.outline.references;
        let from_start = &all[all.partition_point(|(at, _)| *at < share.start)..];
        let used = from_start.iter().take_while(|(at, _)| *at < share.end).map(|(_, it)| it);
        let missing = used.filter(|it| !share.contains(&it.start)).map(|it| (it.start, it.end));
        let texts = missing.collect::<BTreeSet<_>>().into_iter().map(|(a, b)| &self.text[a..b]);
        texts.map(|text| format!("{}\n\n", text.trim())).collect()
    }
}

fn is_letter(c: char) -> bool {
    c.is_ascii_alphabetic() || !(c.is_ascii() || c.is_whitespace())
}

/// Neither half of a line of code may look like a fence, or begin in the margin.
fn is_code(c: char) -> bool {
    !c.is_whitespace() && !"`~>".contains(c)
}
