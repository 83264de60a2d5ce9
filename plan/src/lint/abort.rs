//! Whether a scenario's `abort_if` can be asked.

use super::Linter;
use super::scenario::Scene;

impl Linter<'_> {
    pub(super) fn abort_if(&mut self, scene: &Scene) {
        let Some(probe) = scene.scenario.abort_if.as_ref().map(|it| it.probe()) else {
            return;
        };
        let (at, stage) = (scene.at.key("abort_if"), scene.stage);
        let mut views = stage.views(|_| true);
        let has_nodes = !views.is_empty();
        views.extend((!has_nodes).then(|| stage.templates.clone()));
        match (&probe.command(), &probe.unhealthy) {
            (Some(command), None) => self.step(at, command, &views),
            (None, Some(_)) if probe.on.is_some() => self.error(
                at.key("on").name(),
                "`on` is only for `run`, since nodes ask for a URL",
                "remove it, or ask for the URL with `run: '! curl -fs URL'`",
            ),
            (None, Some(url)) if has_nodes => self.url(at.key("unhealthy"), url, &views),
            (None, Some(_)) => self.error(
                at.key("unhealthy").name(),
                "nodes ask for this URL, and the system has none",
                "give `run` a command that exits 0 when the run must stop",
            ),
            _ => self.error(
                at.name(),
                "`abort_if` takes exactly one of `run` and `unhealthy`",
                "the run stops when the command of `run` exits 0, or the URL of `unhealthy` fails",
            ),
        }
        self.not_zero(at.key("every"), "every", probe.every);
        self.not_zero(at.key("timeout"), "timeout", probe.timeout);
        if probe.times == Some(0) {
            self.error(at.key("times"), "`times` cannot be zero", "write 1 or more");
        }
    }
}
