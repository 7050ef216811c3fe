//! Colours of middle brightness, which read on light and on dark. No background
//! is set, and nothing is said by colour alone.

use ratatui::style::{Color, Modifier, Style};

pub(super) const PLAIN: Style = Style::new();
pub(super) const BOLD: Style = PLAIN.add_modifier(Modifier::BOLD);
pub(super) const DIM: Style = PLAIN.add_modifier(Modifier::DIM);
pub(super) const ACCENT: Style = PLAIN.fg(Color::Indexed(32));
pub(super) const KEY: Style = ACCENT.add_modifier(Modifier::BOLD);
pub(super) const GOOD: Style = PLAIN.fg(Color::Indexed(29));
pub(super) const WARNING: Style = PLAIN.fg(Color::Indexed(166));
pub(super) const BAD: Style = PLAIN.fg(Color::Indexed(167));
pub(super) const SELECTED: Style = KEY.add_modifier(Modifier::REVERSED);

pub(super) fn spinner(ticks: usize) -> char {
    const FRAMES: [char; 4] = ['◐', '◓', '◑', '◒'];
    FRAMES[ticks % FRAMES.len()]
}
