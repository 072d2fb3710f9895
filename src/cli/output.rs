//! Printing for people and for programs.

use std::io::{ErrorKind, IsTerminal, Write};
use std::sync::atomic::{AtomicBool, Ordering};

use clap::builder::styling::{AnsiColor, Style};
use k8s_openapi::jiff::Timestamp;
use serde_json::{Value, json};

use super::Error;
use crate::object::{Object, folded};

#[derive(Clone, Copy, clap::ValueEnum)]
pub enum Format {
    Json,
    Yaml,
}

impl Format {
    pub fn print(self, value: &Value) -> Result<(), Error> {
        let value = &folded::unfolded(value);
        match self {
            Format::Json => print(&format!("{value:#}")),
            Format::Yaml => print(serde_saphyr::to_string(value)?.trim_end()),
        }
    }

    /// As kubectl reads them from one stream.
    pub fn print_each<'a>(self, values: impl IntoIterator<Item = &'a Value>) -> Result<(), Error> {
        for value in values {
            if matches!(self, Format::Yaml) {
                print("---")?;
            }
            self.print(value)?;
        }
        Ok(())
    }

    pub fn print_list(self, objects: &[Object]) -> Result<(), Error> {
        self.print(&json!({"apiVersion": "v1", "kind": "List", "items": Vec::from_iter(objects.iter().map(|o| o.json()))}))
    }
}

static IS_STDOUT_RESERVED: AtomicBool = AtomicBool::new(false);

/// While it is reserved for what a program will read, [`print`] goes to standard error.
pub fn reserve_stdout(is_reserved: bool) {
    IS_STDOUT_RESERVED.store(is_reserved, Ordering::Relaxed);
}

/// A reader that has had enough, such as `head`, is no error.
pub fn print(text: &str) -> Result<(), Error> {
    let stream: &mut dyn Write = if IS_STDOUT_RESERVED.load(Ordering::Relaxed) {
        &mut std::io::stderr()
    } else {
        &mut std::io::stdout()
    };
    match writeln!(stream, "{text}") {
        Err(error) if error.kind() != ErrorKind::BrokenPipe => Err(error.into()),
        _ => Ok(()),
    }
}

pub fn wants_colour(stream: &impl IsTerminal) -> bool {
    stream.is_terminal() && std::env::var_os("NO_COLOR").is_none_or(|value| value.is_empty())
}

pub fn paint(colour: AnsiColor, text: &str) -> String {
    let style = if wants_colour(&std::io::stdout()) { colour.on_default().bold() } else { Style::new() };
    format!("{style}{text}{style:#}")
}

/// Text from a cluster or a file must not break a line or steer the terminal.
pub fn one_line(text: &str) -> String {
    text.split(char::is_control).filter(|part| !part.is_empty()).collect::<Vec<_>>().join(" ")
}

/// `None` in a pipe, unless `COLUMNS` says.
fn terminal_width() -> Option<u16> {
    let measured = || Some(rustix::termios::tcgetwinsize(std::io::stdout()).ok()?.ws_col);
    std::env::var("COLUMNS")
        .ok()
        .and_then(|text| text.parse().ok())
        .or_else(measured)
        .filter(|width| *width > 0)
}

/// Columns as kubectl prints them. A cell that the terminal has no room for goes on in its own column.
pub fn table(header: &[&str], rows: impl IntoIterator<Item = Vec<String>>) -> String {
    table_within(terminal_width(), header, rows)
}

pub fn table_within(
    width: Option<u16>,
    header: &[&str],
    rows: impl IntoIterator<Item = Vec<String>>,
) -> String {
    let mut table = comfy_table::Table::new();
    if let Some(width) = width {
        table.set_content_arrangement(comfy_table::ContentArrangement::Dynamic).set_width(width);
    }
    table.load_preset(comfy_table::presets::NOTHING).set_header(header).add_rows(rows);
    table.column_iter_mut().for_each(|column| {
        column.set_padding((0, 3));
    });
    table.trim_fmt()
}

/// As kubectl prints it.
pub fn age(created: Timestamp) -> String {
    match (Timestamp::now().as_second() - created.as_second()).max(0) {
        seconds @ ..120 => format!("{seconds}s"),
        seconds @ ..7200 => format!("{}m", seconds / 60),
        seconds @ ..172_800 => format!("{}h", seconds / 3600),
        seconds => format!("{}d", seconds / 86_400),
    }
}
