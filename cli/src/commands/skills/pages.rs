//! The pages of the skills, with links that hold where they are installed.

use pulldown_cmark::{Event, Options, Parser, Tag, TagEnd};

/// A Markdown file that is built into the binary.
pub struct Page {
    /// Its path in the folder of skills.
    pub installed: &'static str,
    /// Its path in the repository, from which its links count.
    source: &'static str,
    text: &'static str,
}

/// Each skill has pages of its own, and pages of the manual as further references.
macro_rules! pages {
    ($($skill:literal { own: $($own:literal),+; manual: $($manual:literal),+; })+) => {
        &[$(
            $(pages!(concat!($skill, "/", $own), concat!("skills/", $skill, "/", $own)),)+
            $(pages!(concat!($skill, "/references/", $manual), concat!("docs/", $manual)),)+
        )+]
    };
    ($installed:expr, $source:expr) => {
        Page {
            installed: $installed,
            source: $source,
            text: include_str!(concat!("../../../../", $source)),
        }
    };
}

pub const PAGES: &[Page] = pages! {
    "refute-design" {
        own: "SKILL.md", "references/catalogue.md", "references/recipes.md", "references/techniques.md";
        manual: "calls.md", "checkers.md", "dns.md", "docker.md", "drivers.md", "faults.md", "histories.md",
            "host-faults.md", "invariants.md", "isolation.md", "models.md", "operations.md", "plans.md",
            "service-faults.md", "triggers.md";
    }
    "refute-execute" {
        own: "SKILL.md", "references/results.md";
        manual: "explore.md", "mcp.md", "proofs.md", "soak.md", "summaries.md", "triage.md", "verdicts.md";
    }
};

impl Page {
    /// The text, with each link led to the installed page. A link to anything that is not installed
    /// becomes plain words, so the manual may link to whatever it likes.
    pub fn installed_text(&self) -> String {
        let mut events = Parser::new_ext(self.text, Options::ENABLE_TABLES).into_offset_iter();
        let (mut text, mut copied) = (String::new(), 0);
        while let Some((event, link)) = events.next() {
            let (url, end) = match event {
                Event::Start(Tag::Link { dest_url, .. }) => (dest_url, TagEnd::Link),
                Event::Start(Tag::Image { dest_url, .. }) => (dest_url, TagEnd::Image),
                _ => continue,
            };
            if url.contains(':') || url.starts_with('#') {
                continue;
            }
            let label = events
                .by_ref()
                .take_while(|(event, _)| *event != Event::End(end))
                .map(|(_, part)| part)
                .reduce(|first, last| first.start..last.end)
                .map_or("", |label| &self.text[label]);
            text.push_str(&self.text[copied..link.start]);
            text.push_str(&self.installed_link(label, &url));
            copied = link.end;
        }
        text + &self.text[copied..]
    }

    fn installed_link(&self, label: &str, url: &str) -> String {
        let (path, anchor) = url.split_at(url.find('#').unwrap_or(url.len()));
        let target = resolve(self.source, path);
        // A skill's own pages reach the manual through symbolic links among its references.
        let in_skills = target.strip_prefix("skills/");
        let is_target = |page: &&Page| page.source == target || Some(page.installed) == in_skills;
        match PAGES.iter().find(is_target) {
            Some(page) => format!(
                "[{label}]({}{anchor})",
                relative(self.installed, page.installed)
            ),
            None if label == target => format!("`{target}` in Refute's source"),
            None => format!("{label} (`{target}` in Refute's source)"),
        }
    }
}

fn folders(file: &str) -> Vec<&str> {
    let mut parts: Vec<_> = file.split('/').collect();
    parts.pop();
    parts
}

/// Where `link` leads from the file `from`.
fn resolve(from: &str, link: &str) -> String {
    let mut parts = folders(from);
    for part in link.split('/') {
        match part {
            "" | "." => {}
            ".." => drop(parts.pop()),
            name => parts.push(name),
        }
    }
    parts.join("/")
}

/// The link that leads from the file `from` to the file `to`.
fn relative(from: &str, to: &str) -> String {
    let (from, to): (_, Vec<_>) = (folders(from), to.split('/').collect());
    let shared = from.iter().zip(&to).take_while(|(a, b)| a == b).count();
    "../".repeat(from.len() - shared) + &to[shared..].join("/")
}
