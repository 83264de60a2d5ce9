//! Markdown, HTML, JUnit and terminal views of a judged run. Nothing here decides anything.
//!
//! `sections` says what a report holds, once, as the blocks of `document`. `markdown` and `html`
//! write blocks out, and only they and `figures::svg` turn text into markup.

mod checked;
mod digest;
mod document;
mod explanation;
mod figures;
mod html;
mod junit;
mod markdown;
mod run_log;
mod sections;
#[doc(hidden)]
pub mod summary;
mod terminal;
mod transactions;
mod words;

pub use checked::{CheckPage, CheckedFile};
pub use digest::{Digest, Digests};
#[doc(hidden)]
pub use explanation::{ClientActivity, Excerpt, Excerpts, Explanation, Inquiry, UnknownSubject};
#[doc(hidden)]
pub use html::{Headline, PAGE_STYLE};
pub use html::{html, html_with_logs};
pub use junit::junit;
pub use markdown::{markdown, markdown_with_logs};
pub use run_log::run_log;
#[doc(hidden)]
pub use sections::warnings;
#[doc(hidden)]
pub use terminal::terminal_in;
pub use terminal::{Screen, terminal};
