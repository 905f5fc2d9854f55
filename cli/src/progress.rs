//! How far a long task has come: bars that move on a terminal, and a line for each change elsewhere.

use std::collections::BTreeMap;
use std::time::Duration;

use anyhow::Result;
use indicatif::{MultiProgress, ProgressBar, ProgressDrawTarget, ProgressStyle};

use crate::terminal::{self, escape};

const BAR: &str = "{spinner} [{bar:20}] {wide_msg} {elapsed}";
const TICK: Duration = Duration::from_millis(200);

pub struct Progress {
    /// `None` in a pipe.
    screen: Option<MultiProgress>,
    bars: BTreeMap<String, ProgressBar>,
    /// The last line about each subject.
    said: BTreeMap<String, String>,
}

impl Progress {
    pub fn start() -> Self {
        let target = ProgressDrawTarget::stdout();
        let screen = (!target.is_hidden()).then(|| MultiProgress::with_draw_target(target));
        Self { screen, bars: BTreeMap::new(), said: BTreeMap::new() }
    }

    /// Shows `done` of `total`. A `what` such as `healthy` follows the numbers.
    pub fn measure(&mut self, subject: &str, done: u64, total: u64, what: &str) -> Result<()> {
        let text = format!("{done} of {total} {what}");
        let Some(screen) = &self.screen else { return self.note(subject, &text) };
        let style = ProgressStyle::with_template(BAR)?.progress_chars("=> ");
        let bar = self.bars.entry(subject.to_owned()).or_insert_with(|| {
            let bar = screen.add(ProgressBar::hidden().with_style(style));
            bar.enable_steady_tick(TICK);
            bar
        });
        bar.set_length(total);
        bar.set_position(done);
        bar.set_message(escape(&format!("{subject}: {text}"), &[]));
        Ok(())
    }

    /// Prints a line that stays, unless it is the last thing that was said of its subject.
    pub fn note(&mut self, subject: &str, text: &str) -> Result<()> {
        if self.said.insert(subject.to_owned(), text.to_owned()).as_deref() == Some(text) {
            return Ok(());
        }
        self.suspend(|| terminal::line(&format!("{subject}: {text}")))
    }

    /// Takes the bars off the screen while `print` runs.
    pub fn suspend<T>(&self, print: impl FnOnce() -> T) -> T {
        match &self.screen {
            Some(screen) => screen.suspend(print),
            None => print(),
        }
    }
}

impl Drop for Progress {
    /// Each bar leaves its last state behind as a plain line.
    fn drop(&mut self) {
        self.bars.values().for_each(ProgressBar::finish_and_clear);
        for bar in self.bars.values() {
            let _ = terminal::line(&bar.message());
        }
    }
}
