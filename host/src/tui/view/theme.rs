//! Colours of middle brightness, which read on light and on dark. No background
//! is set, and nothing is said by colour alone.

use ratatui::style::{Color, Modifier, Style};

pub const PLAIN: Style = Style::new();
pub const BOLD: Style = PLAIN.add_modifier(Modifier::BOLD);
pub const DIM: Style = PLAIN.add_modifier(Modifier::DIM);
pub const ACCENT: Style = PLAIN.fg(Color::Indexed(32));
pub const KEY: Style = ACCENT.add_modifier(Modifier::BOLD);
pub const GOOD: Style = PLAIN.fg(Color::Indexed(29));
pub const WARNING: Style = PLAIN.fg(Color::Indexed(166));
pub const BAD: Style = PLAIN.fg(Color::Indexed(167));
pub const SELECTED: Style = KEY.add_modifier(Modifier::REVERSED);

pub fn spinner(ticks: usize) -> char {
    const FRAMES: [char; 4] = ['◐', '◓', '◑', '◒'];
    FRAMES[ticks % FRAMES.len()]
}
