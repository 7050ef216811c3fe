//! Text that is being typed.

use ratatui::crossterm::event::{KeyCode, KeyEvent, KeyModifiers};
use ratatui::text::Span;

use crate::model::agent::selection::PROFILE_LIMIT;
use crate::model::text::plain;
use crate::model::{Error, Result};

/// Bytes in a field. Nothing that is typed is longer than a profile.
pub const FIELD_LIMIT: usize = PROFILE_LIMIT;

/// A text that is being edited, and its cursor.
#[derive(Default)]
pub struct TextField {
    text: String,
    /// A byte offset, between characters.
    cursor: usize,
}

impl TextField {
    pub fn new(text: String) -> Self {
        Self { cursor: text.len(), text }
    }

    pub fn text(&self) -> &str {
        &self.text
    }

    pub fn before_cursor(&self) -> &str {
        &self.text[..self.cursor]
    }

    /// In a field of one line, what was copied around the text is left out.
    pub fn paste(&mut self, pasted: &str, has_lines: bool) -> Result<()> {
        // Terminals send a pasted line break as a carriage return.
        let text = plain(&pasted.replace("\r\n", "\n").replace('\r', "\n"));
        let text = text.trim_start_matches('\u{feff}');
        match has_lines {
            true => self.insert(text),
            false => self.insert(&text.trim().replace(['\n', '\t'], " ")),
        }
    }

    pub fn insert(&mut self, text: &str) -> Result<()> {
        if self.text.len() + text.len() > FIELD_LIMIT {
            let message = format!("a field holds at most {FIELD_LIMIT} bytes");
            return Err(Error::invalid(message, "give a shorter text"));
        }
        self.text.insert_str(self.cursor, text);
        self.cursor += text.len();
        Ok(())
    }

    /// The usual keys of a shell's prompt.
    pub fn press(&mut self, key: KeyEvent) -> Result<()> {
        let (start, end) = self.line_at(self.cursor);
        // Both together are AltGr, which types.
        let held = key.modifiers & (KeyModifiers::CONTROL | KeyModifiers::ALT);
        match (key.code, held == KeyModifiers::CONTROL) {
            (KeyCode::Home, _) | (KeyCode::Char('a'), true) => self.cursor = start,
            (KeyCode::End, _) | (KeyCode::Char('e'), true) => self.cursor = end,
            (KeyCode::Left, _) => self.cursor = self.previous(),
            (KeyCode::Right, _) => self.cursor = self.next(),
            (KeyCode::Up, _) if start > 0 => self.go_to_line(start - 1),
            (KeyCode::Down, _) if end < self.text.len() => self.go_to_line(end + 1),
            (KeyCode::Backspace, _) | (KeyCode::Char('h'), true) => self.cut(self.previous()),
            (KeyCode::Delete, _) => self.cut(self.next()),
            (KeyCode::Char('u'), true) => self.cut(start),
            (KeyCode::Char('k'), true) => self.cut(end),
            (KeyCode::Char('w'), true) => {
                let rest = self.before_cursor().trim_end();
                self.cut(rest.trim_end_matches(|c: char| !c.is_whitespace()).len());
            }
            (KeyCode::Char(c), false) if held != KeyModifiers::ALT && !c.is_control() => {
                return self.insert(c.encode_utf8(&mut [0; 4]));
            }
            _ => {}
        }
        Ok(())
    }

    fn line_at(&self, at: usize) -> (usize, usize) {
        let start = self.text[..at].rfind('\n').map_or(0, |found| found + 1);
        (start, self.text[at..].find('\n').map_or(self.text.len(), |found| at + found))
    }

    /// To the same column of the line that has the offset `at`.
    fn go_to_line(&mut self, at: usize) {
        let column = self.text[self.line_at(self.cursor).0..self.cursor].chars().count();
        let (start, end) = self.line_at(at);
        let place = self.text[start..end].char_indices().nth(column);
        self.cursor = place.map_or(end, |(offset, _)| start + offset);
    }

    fn previous(&self) -> usize {
        self.before_cursor().rfind(stands_alone).unwrap_or(0)
    }

    fn next(&self) -> usize {
        let mut rest = self.text[self.cursor..].char_indices().skip(1);
        rest.find(|(_, c)| stands_alone(*c)).map_or(self.text.len(), |(at, _)| self.cursor + at)
    }

    /// Removes the text between the cursor and `to`.
    fn cut(&mut self, to: usize) {
        let range = self.cursor.min(to)..self.cursor.max(to);
        self.cursor = range.start;
        self.text.replace_range(range, "");
    }
}

/// A combining mark moves and goes with the letter before it.
fn stands_alone(c: char) -> bool {
    c.is_ascii() || Span::raw(c.to_string()).width() > 0
}
